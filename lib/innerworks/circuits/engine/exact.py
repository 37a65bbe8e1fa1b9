"""The true effect of single edges, which attribution only estimates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from innerworks.circuits.engine.architecture import Model
from innerworks.circuits.engine.batch import Batch, Batcher
from innerworks.circuits.engine.forward import Trace, final_residual, trace
from innerworks.circuits.engine.memory import plan_batches
from innerworks.circuits.engine.patching import measure_rows
from innerworks.circuits.engine.rewiring import Reads, head_changes
from innerworks.circuits.graph import DESTINATION_KINDS, SOURCE_KINDS, Indices
from innerworks.circuits.pairs import AlignedPair, Pair
from innerworks.pipeline import workers
from innerworks.pipeline.resume import Checkpoint


def _output(model: Model, run: Trace, source: Indices) -> Tensor:
    index, kind, head = map(int, model.graph.locate_sources(source))
    if SOURCE_KINDS[kind] == "input":
        return run.layers[0].attention_in
    if SOURCE_KINDS[kind] == "mlp":
        return run.layers[index].mlp_out
    weight = model.layers[index].out.weight.unflatten(1, (model.heads, -1))[:, head]
    return run.layers[index].z[head] @ weight.float().T


def _shifted(batch: Batch, clean: Trace, destination: Indices, shift: Tensor) -> Tensor:
    """The input of the logits when one destination's input is shifted. Earlier layers are not run again."""
    model = batch.model
    index, kind, head = map(int, model.graph.locate_destinations(destination))
    if DESTINATION_KINDS[kind] == "logits":
        return clean.final + shift
    record = clean.layers[index]
    middle = record.mlp_in
    if DESTINATION_KINDS[kind] == "mlp":
        mlp_in = middle + shift
    else:
        place = torch.zeros(1, dtype=torch.long, device=model.device)
        reads = Reads(place + head, tuple(place if part == kind else place[:0] for part in range(3)))
        change = torch.empty_like(shift[None])
        head_changes(model, index, batch.segment, record, reads, shift[None], change)
        mlp_in = middle = middle + change[0]
    residual = middle + model.layers[index].mlp(mlp_in, model.dtype)
    return final_residual(model, batch.segment, residual, index + 1)


def edge_effects(
    model: Model, pairs: Sequence[Pair | AlignedPair], edges: Indices, *, checkpoint: Checkpoint | None = None
) -> NDArray[np.float32]:
    """For each edge, how far the mean clean metric falls when that edge alone carries its corrupted value.

    Computed in float32 whatever the weights' dtype, since bfloat16's rounding is larger than most effects.
    """
    model = replace(model, dtype=torch.float32)
    sources, destinations = model.graph.ends(edges)

    def measure(batch: Batch, rows: Sequence[int]) -> Iterator[Tensor]:
        clean, corrupted = (trace(model, batch.segment, x) for x in (batch.clean, batch.corrupted))
        for row in rows:
            shift = _output(model, corrupted, sources[row]) - _output(model, clean, sources[row])
            yield batch.metric(clean.final) - batch.metric(_shifted(batch, clean, destinations[row], shift))

    batcher = Batcher(model, model.align(pairs))
    batches = plan_batches(model, batcher.pairs, batcher.shared, None, None)
    checkpoint = (checkpoint or Checkpoint()).child(f"worker-{workers.rank()}")
    return measure_rows(batcher, batches, len(edges), measure, checkpoint).mean(axis=1)
