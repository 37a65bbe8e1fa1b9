"""The true effect of single edges, which attribution only estimates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from innerworks.circuits.backends.base import Model
from innerworks.circuits.backends.native.batch import Batch, Batcher
from innerworks.circuits.backends.native.forward import Trace, final_residual, sublayer_at, trace
from innerworks.circuits.backends.native.memory import plan_batches
from innerworks.circuits.backends.native.sublayer import Rerun
from innerworks.circuits.graph import DESTINATION_KINDS, INPUT, LOGITS, Indices, Place
from innerworks.circuits.methods.batching import Resumable, measure_rows, own_part
from innerworks.circuits.metrics import WantedMetric
from innerworks.circuits.models.loading import as_it_is
from innerworks.circuits.pairs import AlignedPair, Pair


def _place_of(model: Model, node: Indices) -> Place:
    return next(place for place in model.graph.places if node < place.nodes.stop)


def _change(model: Model, start: Trace, end: Trace, source: Indices) -> Tensor:
    """[N, d]: how one source's output differs between two runs."""
    place = _place_of(model, source)
    if place.role is INPUT:
        return end.embeddings - start.embeddings
    changes = start.final.new_empty(place.count, *start.final.shape)
    sublayer_at(model, place).expand(end[place].output - start[place].output, changes)
    return changes[int(source) - place.nodes.start]


def _shifted(batch: Batch, clean: Trace, destination: Indices, shift: Tensor) -> Tensor:
    """The input of the logits when one destination's input is shifted. Only what reads it is run again."""
    model, graph = batch.model, batch.model.graph
    node, kind = graph.node_of(destination), DESTINATION_KINDS[int(graph.kind_of(destination))]
    place = _place_of(model, node)
    if place.role is LOGITS:
        return clean.final + shift
    every, number = torch.arange(place.count, device=model.device), int(node) - place.nodes.start
    nodes, only = (every, every[number, None]) if place.coupled else (every[number, None], every[:1])
    changed = tuple(only if name == kind else only[:0] for name in place.role.inputs)
    changes = shift.new_empty(len(nodes), *shift.shape)
    sublayer_at(model, place).rerun(batch.segment, clean[place], Rerun(nodes, changed), shift[None], changes)
    change = changes.sum(0)
    for number, reader in enumerate(graph.sublayers):
        if reader.reads > node:
            return final_residual(model, batch.segment, clean[reader].residual + change, number)
    return clean.final + change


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
    model = replace(as_it_is(model), dtype=torch.float32)
    sources, destinations = model.graph.ends(edges)

    def measure(batch: Batch, rows: Sequence[int]) -> Iterator[Tensor]:
        clean, corrupted = (trace(model, batch.segment, x) for x in (batch.clean, batch.corrupted))
        for row in rows:
            shift = _change(model, clean, corrupted, sources[row])
            yield batch.measure(clean.final) - batch.measure(_shifted(batch, clean, destinations[row], shift))

    batcher = Batcher(model, pairs, metric)
    batches = plan_batches(model, batcher.pairs, batcher.shared, "exact", None)
    checkpoint = own_part(checkpoint, batcher, np.asarray(edges).tolist())
    return measure_rows(batcher, batches, len(edges), measure, checkpoint).mean(axis=1)
