"""Per-token syntactic labels, and the concepts that scrubbing erases.

A stored label is a name such as `NP1.last` or `nmod.head`. One that belongs to a noun phrase with a PP has
that phrase's position after an `@`. A concept is `<kind>.<variant>`: the variant `all` takes every label of
its kind, `mod` those of PP modification, and `<position>-mod` those of PP modification in one position.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from innerworks.compgen import messages
from innerworks.compgen.corpus import Example, Tokens
from innerworks.compgen.patterns import HELD_OUT
from innerworks.compgen.schemes import SCHEMES

if TYPE_CHECKING:
    from nltk import Tree

    from innerworks.compgen.data.clauses import Clause, Noun

KINDS = ("constituency", "dependency")
VARIANTS = ("all", "iobj-mod", "subj-mod", "dobj-mod", "mod")
DEEPEST = 3
NOUN_PHRASES = (*(f"NP{depth}" for depth in range(DEEPEST + 1)), *(f"PP{d}" for d in range(1, DEEPEST + 1)))
RELATIONS = ("nsubj", "nsubj:pass", "obj", "iobj", "obl:to")


def concepts_of(pattern: str) -> tuple[str, ...]:
    """The eight concepts of a pattern, in the order of the paper's figures."""
    if pattern not in HELD_OUT:
        raise messages.no_concepts(pattern, HELD_OUT)
    variants = ("all", f"{HELD_OUT[pattern]}-mod", "dobj-mod", "mod")
    return tuple(f"{kind}.{variant}" for kind in KINDS for variant in variants)


@cache
def label_names(concept: str) -> tuple[str, ...]:
    """The columns of a concept's label matrix."""
    kind, _, variant = concept.partition(".")
    if kind not in KINDS or variant not in VARIANTS:
        raise messages.unknown_concept(concept, KINDS, VARIANTS)
    if kind == "constituency":
        phrases = (*NOUN_PHRASES, "VP") if variant == "all" else NOUN_PHRASES
        return tuple(f"{phrase}.{end}" for phrase in phrases for end in ("first", "last"))
    relations = (*RELATIONS, "nmod") if variant == "all" else ("nmod",)
    return tuple(f"{relation}.{end}" for relation in relations for end in ("head", "dependent"))


def label_matrix(example: Example, concept: str, scheme: str = "nested") -> np.ndarray:
    """Multi-hot float32 labels, [source tokens, `label_names(concept)`], in one of `SCHEMES`."""
    if scheme not in SCHEMES:
        raise messages.unknown_scheme(scheme, SCHEMES)
    if example.labels is None:
        raise messages.no_labels()
    matrix = np.zeros((len(example.source), len(label_names(concept))), dtype=np.float32)
    for row, labels in enumerate(SCHEMES[scheme](example.labels)):
        for label in labels:
            if (column := _column(label, concept)) is not None:
                matrix[row, column] = 1
    return matrix


@cache
def _column(label: str, concept: str) -> int | None:
    """Where a stored label goes in a concept's matrix, if the concept keeps it."""
    name, _, position = label.partition("@")
    variant = concept.partition(".")[2]
    wanted = variant == "all" or (position and variant in ("mod", f"{position}-mod"))
    return label_names(concept).index(name) if wanted and name in label_names(concept) else None


def token_labels(tree: Tree, clause: Clause) -> tuple[Tokens, ...]:
    """Every label of every word of a tree, whose analysis is `clause`."""
    labels: list[set[str]] = [set() for _ in tree.leaves()]
    _mark_phrases(labels, tree, start=0, noun_phrases=0, tag="")
    _mark_clause(labels, clause)
    return tuple(tuple(sorted(names)) for names in labels)


def _mark_phrases(labels: list[set[str]], node: Tree | str, start: int, noun_phrases: int, tag: str) -> int:
    """Mark the ends of the phrases under `node`, which lies in so many NPs. Returns the index after it."""
    if isinstance(node, str):
        return start + 1
    category, *details = node.label().split("-")
    name = None
    if category == "NP":
        name = f"NP{min(noun_phrases, DEEPEST)}"
        noun_phrases += 1
        # The outermost NP with a PP gives its position to all that lies inside it.
        if not tag and node[-1].label().startswith("PP"):
            tag = f"@{details[0]}"
    elif category == "PP" and details[0] == "mod":
        name = f"PP{details[1]}"
    elif category == "VP":
        name = "VP"
    end = start
    for child in node:
        end = _mark_phrases(labels, child, end, noun_phrases, tag)
    if name:
        labels[start].add(f"{name}.first{tag}")
        labels[end - 1].add(f"{name}.last{tag}")
    return end


def _mark_clause(labels: list[set[str]], clause: Clause) -> None:
    """Basic Universal Dependencies: "that" fills a relative clause's gap; an infinitive has no subject."""
    relations = {
        "subj": "nsubj:pass" if clause.passive else "nsubj",
        "dobj": "obj",
        "iobj": "obl:to" if clause.construction.endswith("to_dative") else "iobj",
    }
    dependents = [(position, noun.index) for position, noun in clause.arguments.items()]
    for position, index in [*dependents, clause.gap] if clause.gap else dependents:
        if position in relations:
            labels[clause.index].add(f"{relations[position]}.head")
            labels[index].add(f"{relations[position]}.dependent")
    for position, noun in clause.arguments.items():
        _mark_noun(labels, noun, position)
    if clause.embedded:
        _mark_clause(labels, clause.embedded)


def _mark_noun(labels: list[set[str]], noun: Noun, position: str) -> None:
    if noun.relative:
        _mark_clause(labels, noun.relative)
    while noun.pp:
        labels[noun.index].add(f"nmod.head@{position}")
        noun = noun.pp[1]
        labels[noun.index].add(f"nmod.dependent@{position}")
