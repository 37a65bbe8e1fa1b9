"""Sum, for each destination, the changes of the sources that a circuit keeps for it."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from innerworks.pipeline.kernels import linear

# A product reads every source once, and then costs this much per cell, where adding up one edge costs 1.
_COST_OF_A_CELL = 0.25


@dataclass(frozen=True)
class _Product:
    """For a circuit that keeps most of these edges."""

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


Mixer = _Product | _Gather
"""From the sources' changes [at least the sources, N, d] to the destinations' [destinations, N, d]."""


def mixer(kept: NDArray[np.bool_], device: torch.device, dtype: torch.dtype) -> Mixer:
    """The cheaper way to sum over these edges [destinations, sources]."""
    if not 0 < kept.sum() <= kept.shape[1] + _COST_OF_A_CELL * kept.size:
        return _Product(torch.from_numpy(np.ascontiguousarray(kept)).to(device, dtype))
    counts = kept.sum(axis=1)
    return _Gather(*(torch.tensor(x, device=device) for x in (kept.nonzero()[1], counts.cumsum() - counts)))
