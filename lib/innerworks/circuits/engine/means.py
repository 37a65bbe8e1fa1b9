"""The base for mean ablation: every source's mean output over a task.

The mean is over the clean and corrupted prompts, by distance from the last token. As with corrupted
ablation, the positions before a pair's first difference are left alone.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from innerworks.circuits.engine.batch import Batch, Batcher
from innerworks.circuits.engine.forward import Trace, trace
from innerworks.circuits.engine.memory import halving
from innerworks.pipeline import workers
from innerworks.pipeline.resume import Checkpoint


def _distances(batch: Batch) -> Tensor:
    distances = [end - 1 - token for start, end in pairwise(batch.bounds) for token in range(start, end)]
    return torch.tensor(distances, device=batch.model.device)


def _outputs(batch: Batch, embeddings: Tensor) -> Tensor:
    """[N, features]: a 1 to count with, the embedding, and each layer's z and MLP output."""
    parts = [embeddings.new_ones(len(embeddings), 1), embeddings]
    for record in trace(batch.model, batch.segment, embeddings).layers:
        parts += [record.z.transpose(0, 1).flatten(1), record.mlp_out]
    return torch.cat(parts, dim=1)


@torch.no_grad()
def mean_outputs(batcher: Batcher, batches: Sequence[list[int]], checkpoint: Checkpoint) -> Tensor:
    """[distances, features], over all workers' batches."""
    model = batcher.model
    longest = max(len(pair.clean) - pair.start for pair in batcher.pairs)
    features = 1 + model.graph.width + len(model.layers) * (model.heads * model.head_size + model.graph.width)

    def total(indices: list[int]) -> Tensor:
        batch = batcher(indices)
        both = _outputs(batch, batch.clean) + _outputs(batch, batch.corrupted)
        return both.new_zeros(longest, features).index_add_(0, _distances(batch), both).cpu()

    state, meta = checkpoint.load() or ({}, {})
    done = meta["done"] if meta.get("batches") == batches else 0
    sums = state["sums"] if done else torch.zeros(longest, features)
    for number in range(done, len(batches)):
        sums = sum(halving(total, batches[number]), start=sums)
        if checkpoint.due() or number + 1 == len(batches):
            checkpoint.save({"sums": sums}, {"done": number + 1, "batches": batches})
    workers.sum_across(sums)
    return (sums[:, 1:] / sums[:, :1]).to(model.device)


def mean_trace(batch: Batch, means: Tensor) -> Trace:
    """The residual stream that the mean outputs add up to."""
    model = batch.model
    sizes = [model.graph.width, *[model.heads * model.head_size, model.graph.width] * len(model.layers)]
    embeddings, *outputs = means[_distances(batch)].split(sizes, dim=1)

    def replace(index: int) -> tuple[Tensor, Tensor]:
        return outputs[2 * index].unflatten(1, (model.heads, -1)).transpose(0, 1), outputs[2 * index + 1]

    return trace(model, batch.segment, embeddings, replace)
