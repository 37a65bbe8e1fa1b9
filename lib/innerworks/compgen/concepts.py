"""The concepts that scrubbing erases, as matrices of per-token labels.

A label is a name such as `NP1.last` or `nmod.head`. One that belongs to a modified noun phrase has that
phrase's position after an `@`. A concept is `<kind>.<variant>`: the variant `all` takes every label of its
kind, `mod` those of PP modification, and `<position>-mod` those of PP modification in one position. Relative
clauses have `rc` and `<position>-rc` likewise, and `all+rc`, which adds their labels to `all`.

An entry of `DECLARED` is all that a new kind takes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from innerworks.compgen import messages
from innerworks.compgen.corpus import Example
from innerworks.compgen.patterns import PATTERNS
from innerworks.compgen.schemes import SCHEMES

DEEPEST = 3
NOUN_PHRASES = (*(f"NP{depth}" for depth in range(DEEPEST + 1)), *(f"PP{d}" for d in range(1, DEEPEST + 1)))
RELATIONS = ("nsubj", "nsubj:pass", "obj", "iobj", "obl:to")
ROLES = ("agent", "theme", "recipient")
POSITIONS = ("iobj", "subj", "dobj", "by")
SUFFIXES = {"pp": "mod", "rc": "rc"}
"""What variants call each modifier."""


@dataclass(frozen=True)
class Kind:
    """A family of labels."""

    labels: tuple[str, ...]
    """Those of the variant `all`."""
    modification: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By modifier, the labels of its variants. A kind has no variants for a modifier that is not here."""
    mark: Callable[[Example], Iterable[tuple[int, str]]] | None = None
    """Gives a sentence's labels, each with its token's index. Without it they are those of the corpus."""

    def whole(self, modifier: str) -> str:
        """The variant with every label, this modifier's among them."""
        beyond_all = set(self.modification.get(modifier, ())) - set(self.labels)
        return f"all+{SUFFIXES[modifier]}" if beyond_all else "all"

    def variants(self) -> dict[str, tuple[str, ...]]:
        """The labels of each variant."""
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
KINDS = ("constituency", "dependency")
"""The paper's, which are erased unless others are asked for."""


def check_kinds(kinds: Iterable[str]) -> None:
    """Raise for a kind that is not declared."""
    for kind in kinds:
        if kind not in DECLARED:
            raise messages.unknown_kind(kind, DECLARED)


def concepts_of(pattern: str, kinds: Sequence[str] = KINDS) -> tuple[str, ...]:
    """A pattern's concepts, in the order of the paper's figures.

    For each kind: all of it, then the pattern's modifier in its position, on objects, and anywhere.
    """
    if pattern not in PATTERNS:
        raise messages.no_concepts(pattern, PATTERNS)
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
    """The columns of a concept's label matrix."""
    kind, _, variant = concept.partition(".")
    check_kinds([kind])
    variants = DECLARED[kind].variants()
    if variant not in variants:
        raise messages.unknown_concept(concept, [kind], variants)
    return variants[variant]


def label_matrix(example: Example, concept: str, scheme: str = "nested") -> np.ndarray:
    """Multi-hot float32 labels, [source tokens, `label_names(concept)`], in one of `SCHEMES`."""
    if scheme not in SCHEMES:
        raise messages.unknown_scheme(scheme, SCHEMES)
    matrix = np.zeros((len(example.source), len(label_names(concept))), dtype=np.float32)
    for row, label in _labels(example, DECLARED[concept.partition(".")[0]], scheme):
        if (column := _column(label, concept)) is not None:
            matrix[row, column] = 1
    return matrix


def occurs(concept: str, examples: Iterable[Example], scheme: str = "nested") -> bool:
    """Whether any of these sentences has a label of the concept. If none has, erasing it removes nothing."""
    return any(label_matrix(example, concept, scheme).any() for example in examples)


def _labels(example: Example, kind: Kind, scheme: str) -> Iterable[tuple[int, str]]:
    if kind.mark:
        return kind.mark(example)
    if example.labels is None:
        raise messages.no_labels()
    return ((row, label) for row, labels in enumerate(SCHEMES[scheme](example.labels)) for label in labels)


@cache
def _column(label: str, concept: str) -> int | None:
    """Where a label goes in a concept's matrix, if the concept keeps it."""
    name, _, position = label.partition("@")
    variant = concept.partition(".")[2]
    wanted_position = variant.rpartition("-")[0]
    wanted = variant.startswith("all") or (position and wanted_position in ("", position))
    return label_names(concept).index(name) if wanted and name in label_names(concept) else None
