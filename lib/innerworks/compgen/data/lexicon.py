"""The words of a corpus: a chosen number of the word lists' entries, with their English forms."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from innerworks.compgen.data.words import NOUNS, VERBS
from innerworks.core.errors import InputError

CLASSES = {name: text.split() for name, text in (NOUNS | VERBS).items()}
FEWEST_PER_CLASS = 2
SMALLEST = FEWEST_PER_CLASS * len(CLASSES)
LARGEST = sum(map(len, CLASSES.values()))


@dataclass(frozen=True)
class Verb:
    """A verb's English forms and its translations."""

    base: str
    past: str
    participle: str
    japanese: str
    japanese_intransitive: str
    """Differs from `japanese` for unaccusatives, which Japanese expresses by a pair of verbs."""


@dataclass(frozen=True)
class Lexicon:
    """Words by class, the most frequent first."""

    nouns: dict[str, tuple[str, ...]]
    verbs: dict[str, tuple[Verb, ...]]


def _verb(entry: str) -> Verb:
    english, japanese = entry.split("=")
    base, *irregular = english.split("/")
    forms = irregular or [_regular_past(base)]
    translations = japanese.split(",")
    return Verb(base, forms[0], forms[-1], translations[0], translations[-1])


def _regular_past(base: str) -> str:
    if base.endswith("y") and base[-2] not in "aeiou":
        return base[:-1] + "ied"
    return base.removesuffix("e") + "ed"


JAPANESE_NOUNS = dict(entry.split("=") for name in NOUNS for entry in CLASSES[name])
VERB_OF_FORM = {
    form: verb
    for name in VERBS
    for verb in map(_verb, CLASSES[name])
    for form in (verb.base, verb.past, verb.participle)
}


@cache
def choose_lexicon(size: int | None = None) -> Lexicon:
    """The `size` most frequent nouns, names and verbs, or all of them.

    Every class keeps two words, so that every construction survives, and the rest are shared out in
    proportion to the full classes. A smaller lexicon is part of every larger one.
    """
    size = LARGEST if size is None else size
    if not SMALLEST <= size <= LARGEST:
        raise InputError(f"The lexicon size must be from {SMALLEST} to {LARGEST} words, not {size}.")
    # Rank all words by how far down their class they stand. Each class's first two are at 0 or below.
    places = sorted(
        ((rank + 1 - FEWEST_PER_CLASS) / (len(entries) - FEWEST_PER_CLASS), name)
        for name, entries in CLASSES.items()
        for rank in range(len(entries))
    )
    chosen = [name for _, name in places[:size]]
    kept = {name: entries[: chosen.count(name)] for name, entries in CLASSES.items()}
    return Lexicon(
        nouns={name: tuple(entry.split("=")[0] for entry in kept[name]) for name in NOUNS},
        verbs={name: tuple(map(_verb, kept[name])) for name in VERBS},
    )
