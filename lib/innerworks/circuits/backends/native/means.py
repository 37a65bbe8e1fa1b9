"""The base for mean ablation: every source's mean output over a task.

The mean is over the clean and corrupted prompts, by distance from the last token. As with corrupted
ablation, the positions before a pair's first difference are left alone.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from innerworks.circuits import messages
from innerworks.circuits.backends.base import Model
from innerworks.circuits.backends.native.batch import Batch, Batcher
from innerworks.circuits.backends.native.forward import Trace, sublayer_at, trace
from innerworks.circuits.methods.batching import sum_batches
from innerworks.core.resume import Checkpoint


def _distances(batch: Batch) -> Tensor:
    distances = [end - 1 - token for start, end in pairwise(batch.bounds) for token in range(start, end)]
    return torch.tensor(distances, device=batch.model.device)


def _shapes(model: Model) -> list[tuple[int, int]]:
    """The nodes of each sublayer, and the size of their outputs."""
    return [(place.count, sublayer_at(model, place).size) for place in model.graph.sublayers]


def _outputs(batch: Batch, embeddings: Tensor) -> Tensor:
    """[N, features]: a 1 to count with, the embedding, and every node's output in its own space."""
    records = trace(batch.model, batch.segment, embeddings).records.values()
    outputs = [record.output.transpose(0, 1).flatten(1) for record in records]
    return torch.cat([embeddings.new_ones(len(embeddings), 1), embeddings, *outputs], dim=1)


@torch.no_grad()
def mean_outputs(batcher: Batcher, batches: Sequence[list[int]], checkpoint: Checkpoint) -> Tensor:
    """[distances, features], over all workers' batches."""
    model = batcher.model
    longest = max(len(pair.clean) - pair.start for pair in batcher.pairs)
    shape = longest, 1 + model.graph.width + sum(nodes * size for nodes, size in _shapes(model))

    def total(indices: list[int]) -> Tensor:
        batch = batcher(indices)
        both = _outputs(batch, batch.clean) + _outputs(batch, batch.corrupted)
        return both.new_zeros(shape).index_add_(0, _distances(batch), both)

    sums = sum_batches(total, batches, shape, checkpoint, messages.MEANS)
    return (sums[:, 1:] / sums[:, :1]).to(model.device)


def mean_trace(batch: Batch, means: Tensor) -> Trace:
    """The residual stream that the mean outputs add up to."""
    model, shapes = batch.model, _shapes(batch.model)
    sizes = [model.graph.width, *(nodes * size for nodes, size in shapes)]
    embeddings, *parts = means[_distances(batch)].split(sizes, dim=1)
    outputs = [part.unflatten(1, shape).transpose(0, 1) for part, shape in zip(parts, shapes, strict=True)]
    return trace(model, batch.segment, embeddings, outputs)
