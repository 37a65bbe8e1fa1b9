"""The ordinary forward pass on packed tokens, with what the edge methods need kept from each sublayer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain

import torch
from torch import Tensor

from innerworks.circuits.backends.native.attention import Attention
from innerworks.circuits.backends.native.segment import KeysValues, Segment
from innerworks.circuits.backends.native.sublayer import Activations, Mlp, Sublayer
from innerworks.circuits.backends.native.weights import Decoder
from innerworks.circuits.graph import ATTENTION, MLP, NodeGroup, Role
from innerworks.circuits.pairs import AlignedPair

_ARITHMETIC: dict[Role, type[Sublayer]] = {ATTENTION: Attention, MLP: Mlp}


@dataclass(frozen=True)
class Trace:
    """One run, from the embeddings to the input of the logits, both [N, d]."""

    embeddings: Tensor
    activations: dict[int, Activations]
    """By the number of the sublayer's first node, in order."""
    final: Tensor

    def __getitem__(self, group: NodeGroup) -> Activations:
        return self.activations[group.nodes.start]


def sublayer_at(model: Decoder, group: NodeGroup) -> Sublayer:
    """The arithmetic of a group in the model's graph."""
    return _ARITHMETIC[group.role](model, group)


def embed(model: Decoder, segment: Segment, rows: Sequence[Sequence[int]]) -> Tensor:
    """The output of the node `input` [N, d] for these rows of token ids, packed."""
    tokens = torch.tensor(list(chain.from_iterable(rows)), device=model.device)
    x = model.embedding[tokens].float() * model.embedding_scale
    return x if model.positions is None else x + model.positions[segment.positions]


def run_sublayers(
    model: Decoder, segment: Segment, stream: Tensor, first: int = 0, outputs: Sequence[Tensor] | None = None
) -> Iterator[tuple[Sublayer, Activations, Tensor]]:
    """Each sublayer from number `first` on, what it did, and the stream after it."""
    seen = stream
    for number, group in enumerate(model.graph.sublayers[first:], start=first):
        if group.reads == group.nodes.start:  # else it runs beside the one before it, and reads the same
            seen = stream
        sublayer = sublayer_at(model, group)
        activations = sublayer.run(segment, seen, None if outputs is None else outputs[number])
        stream = stream + sublayer.write(activations.output)
        yield sublayer, activations, stream


def trace(
    model: Decoder, segment: Segment, embeddings: Tensor, outputs: Sequence[Tensor] | None = None
) -> Trace:
    """Run every sublayer. With `outputs`, one for each, they write those in place of their own."""
    activations, final = {}, embeddings
    for sublayer, own, stream in run_sublayers(model, segment, embeddings, outputs=outputs):
        activations[sublayer.node_group.nodes.start], final = own, stream
    return Trace(embeddings, activations, final)


def final_residual(model: Decoder, segment: Segment, stream: Tensor, first: int = 0) -> Tensor:
    """Run the sublayers from number `first` on, keeping nothing."""
    for _, _, after in run_sublayers(model, segment, stream, first):
        stream = after
    return stream


@torch.no_grad()
def cached_prefix(model: Decoder, segment: Segment, rows: Sequence[Sequence[int]]) -> list[KeysValues]:
    """Every layer's keys and values for a prefix."""
    return [
        sublayer.cache(segment, activations)
        for sublayer, activations, _ in run_sublayers(model, segment, embed(model, segment, rows))
        if isinstance(sublayer, Attention)
    ]


@dataclass(frozen=True)
class Packed:
    """Some pairs' embeddings from their first differences on. Only these tokens are ever run twice."""

    model: Decoder
    segment: Segment
    bounds: list[int]
    """Pair b has the packed tokens bounds[b] to bounds[b + 1]."""
    clean: Tensor
    """Embeddings [N, d]."""
    corrupted: Tensor

    @classmethod
    def of(
        cls, model: Decoder, pairs: Sequence[AlignedPair], shared: int, common: Sequence[KeysValues] | None
    ) -> "Packed":
        """Pack pairs whose first `shared` tokens `common` holds, and cache the rest of each prefix."""
        rows, own = [pair.clean[shared : pair.start] for pair in pairs], None
        if any(rows):
            own = cached_prefix(
                model, Segment.of(model, [shared] * len(rows), list(map(len, rows)), common), rows
            )
        lengths = [len(pair.clean) - pair.start for pair in pairs]
        segment = Segment.of(model, [pair.start for pair in pairs], lengths, common, own)
        bounds = [0, *accumulate(lengths)]
        return cls(
            model,
            replace(segment, read=torch.tensor(bounds[1:], device=model.device) - 1),
            bounds,
            embed(model, segment, [pair.clean[pair.start :] for pair in pairs]),
            embed(model, segment, [pair.corrupted[pair.start :] for pair in pairs]),
        )

    def states(self, final: Tensor) -> Tensor:
        """What the unembedding reads at the last tokens [B, d], from the input of the logits [N, d]."""
        return self.segment.rules.norm(self.model.final_norm, final[self.segment.read])

    def by_pair(self, x: Tensor) -> Sequence[Tensor]:
        """Split the rows of packed tokens [N, ...] into each pair's."""
        return x.tensor_split(self.bounds[1:-1])
