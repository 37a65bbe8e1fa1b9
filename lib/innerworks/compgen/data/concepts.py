"""The concepts that scrubbing erases, as matrices of per-token labels.

A label is a name such as `NP1.last` or `nmod.head`. One that belongs to a modified noun phrase has that
phrase's position after an `@`. A concept is `<kind>.<variant>`: the variant `all` takes every label of its
kind, `mod` those of PP modification, and `<position>-mod` those of PP modification in one position. Relative
clauses have `rc` and `<position>-rc` likewise, and `all+rc`, which adds their labels to `all`.

An entry of `DECLARED` is all that a new kind takes. A user's corpus has the concepts that its files label.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Self

import numpy as np

from innerworks.compgen.data.corpus import Corpus, Example, Tokens
from innerworks.compgen.data.patterns import PATTERNS
from innerworks.core.errors import InputError

DEEPEST = 3
NOUN_PHRASES = (*(f"NP{depth}" for depth in range(DEEPEST + 1)), *(f"PP{d}" for d in range(1, DEEPEST + 1)))
RELATIONS = ("nsubj", "nsubj:pass", "obj", "iobj", "obl:to")
ROLES = ("agent", "theme", "recipient")
POSITIONS = ("iobj", "subj", "dobj", "by")
SUFFIXES = {"pp": "mod", "rc": "rc"}
"""What variants call each modifier."""


@dataclass(frozen=True)
class Kind:
    """A family of labels, such as the brackets of constituency. An entry of `DECLARED` adds one.

    Attributes:
        labels: The labels of the variant `all`.
        modification: By modifier, the labels of its variants. A modifier that is not here has no variants.
        mark: A function that gives a sentence's labels, each with its token's index. Without it they are
            those that the corpus stores.
    """

    labels: tuple[str, ...]
    modification: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    mark: Callable[[Example], Iterable[tuple[int, str]]] | None = None

    def whole(self, modifier: str) -> str:
        """Name the variant that has every label, this modifier's among them."""
        beyond_all = set(self.modification.get(modifier, ())) - set(self.labels)
        return f"all+{SUFFIXES[modifier]}" if beyond_all else "all"

    def variants(self) -> dict[str, tuple[str, ...]]:
        """List the labels of each variant."""
        variants = {"all": self.labels}
        for modifier, labels in self.modification.items():
            suffix = SUFFIXES[modifier]
            variants[self.whole(modifier)] = tuple(dict.fromkeys(self.labels + labels))
            variants |= {f"{position}-{suffix}": labels for position in POSITIONS} | {suffix: labels}
        return variants


def _brackets(*phrases: str) -> tuple[str, ...]:
    return tuple(f"{phrase}.{end}" for phrase in phrases for end in ("first", "last"))


def _links(*relations: str) -> tuple[str, ...]:
    return tuple(f"{relation}.{end}" for relation in relations for end in ("head", "dependent"))


def _mark_roles(example: Example) -> Iterable[tuple[int, str]]:
    """From each conjunct such as `give . agent 2 1`, whose last term is the noun's index or a name."""
    form = example.targets.get("sp", ())
    for dot, role, term in zip(form, form[1:], form[3:], strict=False):
        if dot == "." and role in ROLES:
            yield from (
                (index, role) for index, word in enumerate(example.source) if term in (str(index), word)
            )


DECLARED = {
    "constituency": Kind(
        _brackets(*NOUN_PHRASES, "VP"), {"pp": _brackets(*NOUN_PHRASES), "rc": _brackets("RCNP", "RC")}
    ),
    "dependency": Kind(_links(*RELATIONS, "nmod"), {"pp": _links("nmod"), "rc": _links("acl:relcl")}),
    "role": Kind(ROLES, mark=_mark_roles),
}
TREES, DEPENDENCIES = "constituency", "dependency"
KINDS = (TREES, DEPENDENCIES)
"""The paper's, which are erased unless others are asked for."""


def check_kinds(kinds: Iterable[str]) -> None:
    """Raise for a kind that is not declared."""
    for kind in kinds:
        if kind not in DECLARED:
            raise InputError(f"Unknown kind of concept {kind!r}. The kinds are: {', '.join(DECLARED)}.")


def concepts_of(pattern: str, kinds: Sequence[str] = KINDS) -> tuple[str, ...]:
    """List the concepts that the study erases for a pattern, in the order of the paper's figures.

    Args:
        pattern: A pattern of the grammar, such as "pp_iobj".
        kinds: The kinds of concept: "constituency", "dependency" or "role".

    Returns:
        For each kind: all of it, then the pattern's modifier in its position, on objects, and anywhere.
    """
    if pattern not in PATTERNS:
        raise InputError(f"Only {', '.join(PATTERNS)} have concepts to scrub, not {pattern!r}.")
    check_kinds(kinds)
    modifier, position = PATTERNS[pattern].modifier, PATTERNS[pattern].position
    suffix, concepts = SUFFIXES[modifier], []
    for kind in kinds:
        variants = [DECLARED[kind].whole(modifier)]
        if modifier in DECLARED[kind].modification:
            variants += [f"{position}-{suffix}", f"dobj-{suffix}", suffix]
        concepts += [f"{kind}.{variant}" for variant in variants]
    return tuple(concepts)


@cache
def label_names(concept: str) -> tuple[str, ...]:
    """Name the columns of a concept's label matrix.

    Args:
        concept: A concept, such as "dependency.all".

    Returns:
        The labels' names, in the order of the columns.
    """
    kind, _, variant = concept.partition(".")
    check_kinds([kind])
    variants = DECLARED[kind].variants()
    if variant not in variants:
        raise InputError(f"Unknown concept {concept!r}. Write {kind}, a dot and one of {', '.join(variants)}")
    return variants[variant]


def label_matrix(example: Example, concept: str, scheme: str = "nested") -> np.ndarray:
    """Mark which words of a sentence have each of a concept's labels.

    Args:
        example: A sentence of a scrubbing split.
        concept: A concept, such as "constituency.iobj-mod".
        scheme: The label scheme: "nested" or "authors".

    Returns:
        Zeros and ones in float32, with a row for each word and a column for each of `label_names(concept)`.
    """
    if scheme not in SCHEMES:
        raise InputError(f"Unknown label scheme {scheme!r}. Write {' or '.join(SCHEMES)}.")
    matrix = np.zeros((len(example.source), len(label_names(concept))), dtype=np.float32)
    for row, label in _labels(example, DECLARED[concept.partition(".")[0]], scheme):
        if (column := _column(label, concept)) is not None:
            matrix[row, column] = 1
    return matrix


def occurs(concept: str, examples: Iterable[Example], scheme: str = "nested") -> bool:
    """Tell whether any of these sentences has a label of the concept, and so anything to erase."""
    return any(label_matrix(example, concept, scheme).any() for example in examples)


def _labels(example: Example, kind: Kind, scheme: str) -> Iterable[tuple[int, str]]:
    if kind.mark:
        return kind.mark(example)
    if example.labels is None:
        raise InputError("This sentence has no labels: only a corpus's scrubbing splits carry them.")
    return ((row, label) for row, labels in enumerate(SCHEMES[scheme](example.labels)) for label in labels)


@cache
def _column(label: str, concept: str) -> int | None:
    """Where a label goes in a concept's matrix, if the concept keeps it."""
    name, _, position = label.partition("@")
    variant = concept.partition(".")[2]
    wanted_position = variant.rpartition("-")[0]
    wanted = variant.startswith("all") or (position and wanted_position in ("", position))
    return label_names(concept).index(name) if wanted and name in label_names(concept) else None


Labels = tuple[Tokens, ...]
"""The names of each token's labels."""

FURTHER_DOWN = "chain"
"""In place of a position: part of PP modification, but of no one position's."""


@lru_cache(maxsize=4096)  # sentences of one shape have the same labels
def _authors_labels(stored: Labels) -> Labels:
    """Relabel a sentence as Kumon and Yanaka do, who count less as PP modification than the stored scheme.

    A corpus stores the `nested` scheme, in which all that lies inside a noun phrase with a PP is modification
    and so has an `@position`. Square brackets are modification, and round ones belong to `all` alone:

        nested     [ [the girl] [in [ [the room] [on [the hill]] ]] ]
        authors    [ (the girl) [in [  the room  [on (the hill)] ]] ]

    They also give a clause one VP, count only a chain's first `nmod` as its position's, and count no bracket
    of a passive's agent as modification.
    """
    relabelled, depth = [], 0
    for before, token in zip(((), *stored), stored, strict=False):
        depth += len(_ends(token, "PP", "first"))
        labels = set(_relabel(token, depth))
        if "VP.first" in before and not any(".head" in label for label in before):
            labels.discard("VP.first")  # the VP began at "was" or "to", which head nothing
        relabelled.append(tuple(sorted(labels)))
        depth -= len(_ends(token, "PP", "last"))
    return tuple(relabelled)


def _relabel(token: Tokens, depth: int) -> Iterator[str]:
    """The labels of a token that lies inside so many modifying PPs."""
    starts, ends = _ends(token, "NP", "first"), _ends(token, "NP", "last")
    # The innermost NP that starts or ends here has no PP: it is the head before a PP, or ends the chain.
    innermost = starts[-1:] + ends[-1:]
    in_a_head = len(starts) > 1 or not (starts or _ends(token, "PP", "last"))
    for label in token:
        name, _, position = label.partition("@")
        if label in innermost:
            if not (in_a_head and depth):
                yield name
        elif (name == "nmod.head" and depth > 0) or (name == "nmod.dependent" and depth > 1):
            yield f"{name}@{FURTHER_DOWN}"
        elif position == "by" and not name.startswith("nmod"):
            yield name
        else:
            yield label


def _ends(token: Tokens, category: str, end: str) -> list[str]:
    """A token's labels as the first or last of such phrases within PP modification, the outermost first."""
    return sorted(label for label in token if label.startswith(category) and f".{end}@" in label)


SCHEMES: dict[str, Callable[[Labels], Labels]] = {"nested": lambda stored: stored, "authors": _authors_labels}


FIT, HELD_OUT = "scrub", "scrub_test"
_PARSE_VARIANTS = ("all", "iobj-mod", "subj-mod", "dobj-mod", "mod")
PARSE_CONCEPTS = tuple(f"{kind}.{variant}" for kind in KINDS for variant in _PARSE_VARIANTS)


@dataclass(frozen=True)
class LabelSource:
    """The splits of a user's corpus that hold a concept's labels: `[PATTERN.]scrub[_test].ANNOTATION`.

    Each file may label other sentences, so each annotation has splits of its own. `constituency` and
    `dependency` come from parses. A label file gives one concept's columns, and is stored as `KIND-VARIANT`.
    """

    pattern: str
    """Empty if all patterns share them."""
    annotation: str

    @classmethod
    def given(cls, pattern: str, concept: str) -> Self:
        """Make the source for a concept whose columns a label file gives."""
        return cls(pattern, concept.replace(".", "-"))

    @property
    def is_given(self) -> bool:
        """Whether a label file gave the columns, so that no label scheme applies."""
        return "-" in self.annotation

    def split(self, use: str) -> str:
        """Name the split for `FIT` or `HELD_OUT`."""
        return f"{self.pattern}.{use}.{self.annotation}".removeprefix(".")


def own_concepts(corpus: Corpus, pattern: str, scheme: str = "nested") -> dict[str, LabelSource]:
    """Find each concept that labels some word of a user's corpus, with the source of its labels.

    A pattern's own files go before the shared ones, and then a label file before a parse.
    """
    names = (["", *split.split(".")] for split in corpus.splits)
    stored = [LabelSource("".join(owner), annotation) for *owner, use, annotation in names if use == FIT]
    given = sorted({source.annotation.replace("-", ".", 1) for source in stored if source.is_given})
    concepts = {}
    for concept in dict.fromkeys((*PARSE_CONCEPTS, *given)):
        kind = concept.partition(".")[0] if concept in PARSE_CONCEPTS else ""
        candidates = [LabelSource.given(pattern, concept), LabelSource(pattern, kind)]
        candidates += [LabelSource.given("", concept), LabelSource("", kind)]
        if source := next((s for s in candidates if s in stored), None):
            fit = corpus[source.split(FIT)]
            if any(any(e.labels or ()) for e in fit) if source.is_given else occurs(concept, fit, scheme):
                concepts[concept] = source
    return concepts


def given_matrix(examples: Sequence[Example], fitted: Sequence[Example]) -> np.ndarray:
    """Build [words, labels] from a label file, with a column for each label that `fitted` has."""
    names = sorted({name for example in fitted for word in example.labels or () for name in word})
    rows = [[name in word for name in names] for example in examples for word in example.labels or ()]
    return np.array(rows, dtype=np.float32)
