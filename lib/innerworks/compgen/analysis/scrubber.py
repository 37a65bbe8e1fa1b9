"""Concept scrubbing in any model: an eraser at each site, fitted on what the earlier ones cleaned.

Fitting, the random control and the probe all need one thing from a model: its sites' activations, in order,
with the erasers so far in place. A `Walk` provides that. Shapes: N tokens, D width, K labels.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from concept_erasure import LeaceEraser, LeaceFitter
from torch import Tensor

from innerworks.compgen import messages
from innerworks.compgen.analysis import erasure
from innerworks.compgen.seq2seq.model import Eraser

Visit = Callable[[int, Tensor], Eraser | None]
"""A site's number and its activations [N, D] -> the eraser to put there, if any."""
Make = Callable[[int, LeaceFitter], LeaceEraser]
"""A site's number and its statistics -> its eraser."""


@dataclass(frozen=True)
class Scrubber:
    """For each site, an eraser and the statistics of the activations that reached it."""

    erasers: list[LeaceEraser]
    fitters: list[LeaceFitter]
    sites: list[str] = field(default_factory=list)
    """The names of the modules whose outputs are erased."""
    axis: int = -1
    """The axis of those outputs that holds the D features."""

    def residues(self) -> dict[str, dict[str, float]]:
        """By site, the rank removed and what is left of the labels in the fitted activations."""
        return dict(zip(self.sites, map(erasure.residue, self.fitters, self.erasers), strict=True))


def leace(site: int, fitter: LeaceFitter) -> LeaceEraser:
    """The eraser that leaves no covariance with the labels, and changes the activations least."""
    return fitter.eraser


class Walk(ABC):
    """A model's sites on some inputs."""

    names: list[str]
    """The sites, in the order in which the model reaches them."""
    axis = -1

    @abstractmethod
    def __len__(self) -> int:
        """How many rows the labels must have."""

    @abstractmethod
    def rows(self, labels: Tensor) -> Tensor:
        """The labels as [N, K], row for row with the activations."""

    @abstractmethod
    def through_sites(self, visit: Visit) -> None:
        """Show `visit` each site in turn, and apply the eraser that it returns before the later ones."""

    def fit(self, labels: Tensor, *, svd_tol: float = 1e-6, make: Make = leace) -> Scrubber:
        """Erase the labels with LEACE, or with what `make` builds from a site's statistics."""
        scrubber, labels = Scrubber([], [], self.names, self.axis), self.rows(labels)

        def fit(site: int, x: Tensor) -> Eraser:
            scrubber.fitters.append(erasure.statistics(x, labels.to(x.device), svd_tol))
            eraser = make(site, scrubber.fitters[site])
            scrubber.erasers.append(eraser if x.dtype == torch.float64 else erasure.single_precision(eraser))
            return scrubber.erasers[site]

        self.through_sites(fit)
        return scrubber

    def random(self, like: Scrubber, *, whitened: bool = True, seed: int = 0) -> Scrubber:
        """A control: at each site, remove as many directions as `like` does, chosen without the labels."""
        self._check_count(like.erasers)
        generator = torch.Generator().manual_seed(seed)

        def make(site: int, fitter: LeaceFitter) -> LeaceEraser:
            removed = erasure.rank(like.erasers[site])
            return erasure.random_eraser(fitter, removed, whitened=whitened, generator=generator)

        # Only the activations' mean and covariance are used, so the labels are a column of zeros.
        return self.fit(torch.zeros(len(self), 1), make=make)

    def probe(self, labels: Tensor, erasers: Sequence[Eraser] = ()) -> list[float]:
        """For each site, how well a linear probe reads the labels from what leaves it. 0.5 is chance."""
        if erasers:
            self._check_count(erasers)
        areas, labels = [], self.rows(labels)

        def read(site: int, x: Tensor) -> Eraser | None:
            areas.append(erasure.probe_auc(erasers[site](x) if erasers else x, labels.to(x.device)))
            return erasers[site] if erasers else None

        self.through_sites(read)
        return areas

    def _check_count(self, erasers: Sequence[Eraser]) -> None:
        if len(erasers) != len(self.names):
            raise messages.erasers_do_not_match(len(erasers), len(self.names))
