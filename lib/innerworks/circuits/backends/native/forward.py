"""The ordinary forward pass on packed tokens, with what the edge methods need kept from each sublayer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from innerworks.circuits.backends.base import Model
from innerworks.circuits.backends.native.attention import Attention
from innerworks.circuits.backends.native.mlp import Mlp
from innerworks.circuits.backends.native.segment import KeysValues, Segment
from innerworks.circuits.backends.native.sublayer import Activations, Sublayer
from innerworks.circuits.graph import ATTENTION, MLP, Place, Role

_ARITHMETIC: dict[Role, type[Sublayer]] = {ATTENTION: Attention, MLP: Mlp}


@dataclass(frozen=True)
class Trace:
    """One run, from the embeddings to the input of the logits, both [N, d]."""

    embeddings: Tensor
    records: dict[int, Activations]
    """By the number of the sublayer's first node, in order."""
    final: Tensor

    def __getitem__(self, place: Place) -> Activations:
        return self.records[place.nodes.start]


def sublayer_at(model: Model, place: Place) -> Sublayer:
    """The arithmetic of a place in the model's graph."""
    return _ARITHMETIC[place.role](model, place)


def embed(model: Model, segment: Segment, tokens: Tensor) -> Tensor:
    """[N] -> [N, d]: the output of the node `input`."""
    x = model.embedding[tokens].float() * model.embedding_scale
    return x if model.positions is None else x + model.positions[segment.positions]


def run_sublayers(
    model: Model, segment: Segment, stream: Tensor, first: int = 0, outputs: Sequence[Tensor] | None = None
) -> Iterator[tuple[Sublayer, Activations, Tensor]]:
    """Each sublayer from number `first` on, what it did, and the stream after it."""
    seen = stream
    for number, place in enumerate(model.graph.sublayers[first:], start=first):
        if place.reads == place.nodes.start:  # else it runs beside the one before it, and reads the same
            seen = stream
        sublayer = sublayer_at(model, place)
        record = sublayer.run(segment, seen, None if outputs is None else outputs[number])
        stream = stream + sublayer.write(record.output)
        yield sublayer, record, stream


def trace(
    model: Model, segment: Segment, embeddings: Tensor, outputs: Sequence[Tensor] | None = None
) -> Trace:
    """Run every sublayer. With `outputs`, one for each, they write those in place of their own."""
    records, final = {}, embeddings
    for sublayer, record, stream in run_sublayers(model, segment, embeddings, outputs=outputs):
        records[sublayer.place.nodes.start], final = record, stream
    return Trace(embeddings, records, final)


def final_residual(model: Model, segment: Segment, stream: Tensor, first: int = 0) -> Tensor:
    """Run the sublayers from number `first` on, keeping nothing."""
    for _, _, after in run_sublayers(model, segment, stream, first):
        stream = after
    return stream


@torch.no_grad()
def cache(model: Model, segment: Segment, tokens: Tensor) -> list[KeysValues]:
    """Every layer's keys and values for a prefix."""
    return [
        sublayer.cache(segment, record)
        for sublayer, record, _ in run_sublayers(model, segment, embed(model, segment, tokens))
        if isinstance(sublayer, Attention)
    ]
