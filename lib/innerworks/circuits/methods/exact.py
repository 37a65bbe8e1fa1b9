"""The true effect of single edges, which attribution only estimates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from innerworks.circuits.backends.base import Batch, Model, snapshot
from innerworks.circuits.graph import Indices
from innerworks.circuits.methods.batching import (
    Batcher,
    Resumable,
    measure_rows,
)
from innerworks.circuits.metrics import WantedMetric
from innerworks.circuits.pairs import AlignedPair, Pair


def edge_effects(
    model: Model,
    pairs: Sequence[Pair | AlignedPair],
    edges: Indices,
    *,
    metric: WantedMetric = None,
    checkpoint: Resumable = None,
) -> NDArray[np.float32]:
    """For each edge, how far the mean clean metric falls when that edge alone carries its corrupted value.

    Computed in float32 whatever the weights' dtype, since bfloat16's rounding is larger than most effects.
    """
    batcher, edges = Batcher(replace(snapshot(model), dtype=torch.float32), pairs, metric), np.asarray(edges)

    def measure(batch: Batch, rows: Sequence[int]) -> Iterator[Tensor]:
        for clean, without in batch.runs_without(edges[list(rows)]):
            yield batch.measure(clean) - batch.measure(without)

    kept = batcher.own_part(checkpoint, "exact", edges)
    return measure_rows(batcher, batcher.plan("exact"), len(edges), measure, kept).mean(axis=1)
