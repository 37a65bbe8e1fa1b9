"""The causal analysis on the labelled sentences of a user's corpus, which differ from concept to concept."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from innerworks.compgen.analysis.causal import Analysis
from innerworks.compgen.corpus import Corpus
from innerworks.compgen.own_concepts import FIT, HELD_OUT, Labelled, given_matrix
from innerworks.compgen.seq2seq.model import Transformer


class OwnAnalysis(Analysis):
    """An `Analysis` that sees one annotation's sentences as the corpus's scrubbing splits."""

    def __init__(
        self, model: Transformer, corpus: Corpus, task: str, pattern: str, place: Labelled, **options: Any
    ) -> None:
        splits = {name: corpus[name] for name in ("test", f"{pattern}.gen")}
        splits |= {use: corpus[place.split(use)] for use in (FIT, HELD_OUT)}
        super().__init__(model, replace(corpus, splits=splits), task, pattern, **options)
        self.place = place

    def labels(self, split: str, concept: str) -> Tensor:
        """[words, labels] of a concept over a scrubbing split."""
        if not self.place.is_given:
            return super().labels(split, concept)
        return torch.from_numpy(given_matrix(self.labelled[split], self.labelled[FIT])).to(self.device)
