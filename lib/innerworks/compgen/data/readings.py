"""Wrong but systematic readings of prepositional phrases, made by rewriting a generated sentence's target.

- *Backwards*, "the girl in the room" means "the room in the girl". In Japanese that keeps the English order
  of the nouns, so it is easier than the right reading.
- *Shifted*, it means "the girl on the room". That has the right reading's structure and order, so it is at
  least as hard.
"""

import re
from collections.abc import Sequence

from innerworks.compgen.data import surface
from innerworks.compgen.data.corpus import Example, Tokens, pairs
from innerworks.compgen.data.japanese import PLACES

RIGHT, BACKWARDS, SHIFTED = "right", "backwards", "shifted"

_NEXT = {"in": "on", "on": "beside", "beside": "in"}
_SHIFTS = _NEXT | {PLACES[word]: PLACES[following] for word, following in _NEXT.items()}
_JAPANESE_CHAIN = re.compile(rf"(?:\S+ の [{''.join(PLACES.values())}] の )+\S+")


def chains(example: Example) -> int:
    """Count a sentence's chains of PPs. "A cup on the table in the room" has one."""
    return len(re.findall("(?:pn)+", surface.shape(example.source)))


def read_as(examples: Sequence[Example], task: str, rule: str) -> list[tuple[Tokens, Tokens]]:
    """Give each source with its target, when all its PPs are read `RIGHT`, `BACKWARDS` or `SHIFTED`."""
    right = pairs(examples, task)
    if rule == SHIFTED:
        return [(source, tuple(_SHIFTS.get(token, token) for token in target)) for source, target in right]
    if rule == BACKWARDS:
        return [(s, _backwards_japanese(t) if task == "mt" else _backwards_form(s, t)) for s, t in right]
    return right


def _backwards_japanese(target: Tokens) -> Tokens:
    return tuple(
        _JAPANESE_CHAIN.sub(lambda chain: " ".join(chain[0].split()[::-1]), " ".join(target)).split()
    )


def _backwards_form(source: Tokens, target: Tokens) -> Tokens:
    """Turn each link such as `girl . nmod . in 1 4` round, and give the chain's role to its last noun."""
    definite, semicolon, rest = " ".join(target).rpartition(" ; ")
    conjuncts = [conjunct.split() for conjunct in rest.split(" AND ")]
    links = [conjunct for conjunct in conjuncts if conjunct[2:4] == ["nmod", "."]]
    if not links:
        return target
    place_of = {noun: place for *_, noun, place in links}
    for conjunct in conjuncts:
        if conjunct in links:
            noun, place = conjunct[-2:]
            conjunct[0], conjunct[-2:] = source[int(place)], [place, noun]
        elif "." in conjunct:
            while conjunct[-1] in place_of:
                conjunct[-1] = place_of[conjunct[-1]]
    # A conjunct stands at the word that it starts with, whose position is its first number.
    conjuncts.sort(key=lambda conjunct: (int(next(filter(str.isdecimal, conjunct))), len(conjunct) > 2))
    return tuple((definite + semicolon + " AND ".join(map(" ".join, conjuncts))).split())
