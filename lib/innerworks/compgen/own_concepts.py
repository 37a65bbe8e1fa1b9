"""The concepts of a user's corpus: those for which the user's files have labels.

Each file may label other sentences, so each *annotation* has scrubbing splits of its own. `constituency` and
`dependency` come from parses, and carry the labels that the grammar would give. A label file gives the
columns of one concept outright, and is stored as `KIND-VARIANT`. A split is named
`[PATTERN.]scrub.ANNOTATION`, and likewise `scrub_test`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from innerworks.compgen.concepts import label_matrix
from innerworks.compgen.corpus import Corpus, Example

FIT, HELD_OUT = "scrub", "scrub_test"
TREES, DEPENDENCIES = "constituency", "dependency"
OF_PARSES = tuple(
    f"{kind}.{variant}"
    for kind in (TREES, DEPENDENCIES)
    for variant in ("all", "iobj-mod", "subj-mod", "dobj-mod", "mod")
)


@dataclass(frozen=True)
class Labelled:
    """Where a concept's labelled sentences are."""

    pattern: str
    """Empty if all patterns share them."""
    annotation: str

    @classmethod
    def given(cls, pattern: str, concept: str) -> Labelled:
        """The place of a label file's sentences."""
        return cls(pattern, concept.replace(".", "-"))

    @property
    def is_given(self) -> bool:
        """Whether a label file gave the columns, so that no label scheme applies."""
        return "-" in self.annotation

    def split(self, use: str) -> str:
        """The name of the split for `FIT` or `HELD_OUT`."""
        return f"{self.pattern}.{use}.{self.annotation}".removeprefix(".")


def own_concepts(corpus: Corpus, pattern: str, scheme: str = "nested") -> dict[str, Labelled]:
    """Each concept that labels some word, with its sentences. Erasing any other would erase nothing.

    A pattern's own files go before the shared ones, and then a label file before a parse.
    """
    stored = [Labelled(*place) for place in map(_place, corpus.splits) if place]
    given = sorted({place.annotation.replace("-", ".", 1) for place in stored if place.is_given})
    concepts = {}
    for concept in dict.fromkeys((*OF_PARSES, *given)):
        kind = concept.partition(".")[0] if concept in OF_PARSES else ""
        places = (
            p for owner in (pattern, "") for p in (Labelled.given(owner, concept), Labelled(owner, kind))
        )
        if (place := next((p for p in places if p in stored), None)) and any(
            any(e.labels or ()) if place.is_given else label_matrix(e, concept, scheme).any()
            for e in corpus[place.split(FIT)]
        ):
            concepts[concept] = place
    return concepts


def _place(split: str) -> tuple[str, str] | None:
    """The pattern and annotation of a split to fit on."""
    *owner, use, annotation = ["", *split.split(".")]
    return ("".join(owner), annotation) if use == FIT else None


def given_matrix(examples: Sequence[Example], fitted: Sequence[Example]) -> np.ndarray:
    """[words, labels] from a label file, with a column for each label that the `fitted` sentences have."""
    names = sorted({name for example in fitted for word in example.labels or () for name in word})
    rows = [[name in word for name in names] for example in examples for word in example.labels or ()]
    return np.array(rows, dtype=np.float32)
