"""Sum, for each destination, the changes of the sources that a circuit keeps for it."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from innerworks.core.kernels import linear

# A product reads every source once, and then costs this much per cell, where adding up one edge costs 1.
_COST_OF_A_CELL = 0.25


@dataclass(frozen=True)
class _Product:
    """For a circuit that keeps many of these edges, and lacks many."""

    kept: Tensor
    """[destinations, sources] of 0 and 1."""

    def __call__(self, changes: Tensor) -> Tensor:
        sources = changes[: self.kept.shape[1]]
        return linear(self.kept, sources.flatten(1).T).unflatten(1, changes.shape[1:])


@dataclass(frozen=True)
class _Gather:
    """For a sparse circuit: only its edges are added up, and a source without any is never read."""

    sources: Tensor
    """[edges], destination by destination."""
    starts: Tensor
    """[destinations]: where each one's edges begin."""

    def __call__(self, changes: Tensor) -> Tensor:
        _, tokens, width = changes.shape
        # A bag for each token and destination. Token by token, a source is still in the cache when the next
        # destination wants it.
        token = torch.arange(tokens, device=changes.device)[:, None]
        rows, starts = self.sources * tokens + token, self.starts + len(self.sources) * token
        sums = F.embedding_bag(rows.flatten(), changes.view(-1, width), starts.flatten(), mode="sum")
        return sums.view(tokens, len(self.starts), width).transpose(0, 1)


@dataclass(frozen=True)
class _AllBut:
    """For a knock-out: the sum of all sources, less the few edges that are missing."""

    sources: int
    missing: _Gather

    def __call__(self, changes: Tensor) -> Tensor:
        return changes[: self.sources].sum(0) - self.missing(changes)


Mixer = _Product | _Gather | _AllBut
"""From the sources' changes [at least the sources, N, d] to the destinations' [destinations, N, d]."""


def _gather(edges: NDArray[np.bool_], device: torch.device) -> _Gather:
    counts = edges.sum(axis=1)
    return _Gather(*(torch.tensor(x, device=device) for x in (edges.nonzero()[1], counts.cumsum() - counts)))


def mixer(kept: NDArray[np.bool_], device: torch.device, dtype: torch.dtype) -> Mixer:
    """The cheapest way to sum over these edges [destinations, sources]."""
    sources, cells = kept.shape[1], _COST_OF_A_CELL * kept.size
    if 0 < kept.sum() <= sources + cells:
        return _gather(kept, device)
    if 0 < (~kept).sum() <= cells / 2:
        return _AllBut(sources, _gather(~kept, device))
    return _Product(torch.from_numpy(np.ascontiguousarray(kept)).to(device, dtype))
