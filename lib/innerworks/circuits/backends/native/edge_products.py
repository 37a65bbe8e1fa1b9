"""The two factors of an edge's score, and their product for every edge.

Both factors are summed over the runs in their sublayers' own small spaces. Only at the end, and a few tokens
at a time, are they expanded to the stream's width, where one float32 product fills several layers' scores.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import torch
from torch import Tensor

from innerworks.circuits.backends.native.batch import Batch
from innerworks.circuits.backends.native.forward import Trace, sublayer_at
from innerworks.circuits.backends.native.memory import SCORE_CHUNK, score_groups
from innerworks.circuits.graph import Indices, Place
from innerworks.core.kernels import linear


class SourceChanges:
    """Δh_i for every source i: its output on the clean prompts less that on the corrupted ones."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.sublayers = [sublayer_at(batch.model, place) for place in batch.model.graph.sublayers]
        self.sums = [batch.clean.new_zeros(s.place.count, len(batch.clean), s.size) for s in self.sublayers]

    def add(self, run: Trace, sign: int) -> None:
        """Add the clean run with sign 1, and the corrupted one with -1."""
        for total, record in zip(self.sums, run.records.values(), strict=True):
            total.add_(record.output, alpha=sign)

    def expand(self, tokens: slice, out: Tensor) -> None:
        """Fill `out` [sources, tokens, d]."""
        out[0] = self.batch.clean[tokens] - self.batch.corrupted[tokens]
        for sublayer, total in zip(self.sublayers, self.sums, strict=True):
            sublayer.expand(total[:, tokens], out[sublayer.place.nodes])


class DestinationGradients:
    """The metric's gradient at every destination j, summed over the runs."""

    def __init__(self, batch: Batch) -> None:
        sublayers = [sublayer_at(batch.model, place) for place in batch.model.graph.sublayers]
        self.sums = [sublayer.gradient_sum(batch.clean, batch.segment.rules) for sublayer in sublayers]
        self.at_logits = torch.zeros_like(batch.clean)

    def add(self, run: Trace, at_taps: Sequence[Sequence[Tensor]], at_logits: Tensor) -> None:
        """Add one run's gradients, as `Scorer.gradients` gives them."""
        for total, record, gradients in zip(self.sums, run.records.values(), at_taps, strict=True):
            total.add(record, gradients)
        self.at_logits += at_logits


def _expanded(
    changes: SourceChanges, gradients: DestinationGradients, tokens: slice, memory: Tensor
) -> Iterator[tuple[list[Place], Tensor, Tensor]]:
    """Groups of places, each with the sources that it reads and with its destinations, [rows, tokens, d]."""
    graph, length = changes.batch.model.graph, tokens.stop - tokens.start
    # A shorter chunk takes the front of the memory, which unlike a slice of tokens is contiguous.
    room = memory.flatten()[: len(memory) * length * graph.width].view(len(memory), length, graph.width)
    sources, sums = room[: len(graph.sources)], iter(gradients.sums)
    changes.expand(tokens, sources)
    for group in score_groups(graph):
        rows = [place.destinations for place in group]
        destinations = room[len(sources) : len(sources) + sum(rows)]
        for part in destinations.split(rows):
            next(sums).expand(tokens, part)
        yield group, sources[: group[-1].reads], destinations
    yield [graph.logits], sources, gradients.at_logits[None, tokens]


def _corners(group: Sequence[Place], dots: Tensor) -> Tensor:
    """[..., edges]. All of a group's destinations met all that any of them reads; each keeps its own part."""
    parts = dots.split([place.destinations for place in group], dim=-2)
    return torch.cat([part[..., : p.reads].flatten(-2) for p, part in zip(group, parts, strict=True)], -1)


def _memory(batch: Batch) -> Tensor:
    """Room for a chunk of every source and of a group's destinations. It is allocated once for all chunks."""
    graph = batch.model.graph
    rows = len(graph.sources) + sum(place.destinations for place in score_groups(graph)[0])
    return batch.clean.new_empty(rows, SCORE_CHUNK, graph.width)


def _chunks(start: int, stop: int) -> list[slice]:
    return [slice(begin, min(begin + SCORE_CHUNK, stop)) for begin in range(start, stop, SCORE_CHUNK)]


def edge_products(
    changes: SourceChanges, gradients: DestinationGradients, fold_of: Sequence[int], folds: int
) -> Tensor:
    """[folds, edges]: change . gradient, summed over tokens. Pair b of the batch counts in `fold_of[b]`."""
    batch = changes.batch
    scores, memory = batch.clean.new_zeros(folds, batch.model.graph.edges), _memory(batch)
    for fold, members in groupby(range(len(fold_of)), key=fold_of.__getitem__):
        pairs = list(members)
        for tokens in _chunks(batch.bounds[pairs[0]], batch.bounds[pairs[-1] + 1]):
            for group, sources, destinations in _expanded(changes, gradients, tokens, memory):
                # Flattening tokens into the width makes the dot product sum over them too.
                dots = linear(sources.flatten(1), destinations.flatten(1)).T
                scores[fold, group[0].edges.start : group[-1].edges.stop] += _corners(group, dots)
    return scores


def products_by_token(changes: SourceChanges, gradients: DestinationGradients, edges: Indices) -> Tensor:
    """[N, edges]: change . gradient at each token, for the edges with these ascending numbers."""
    batch, wanted = changes.batch, torch.from_numpy(edges).to(changes.batch.model.device)
    scores, memory = batch.clean.new_empty(len(batch.clean), len(edges)), _memory(batch)
    for tokens in _chunks(0, len(batch.clean)):
        for group, sources, destinations in _expanded(changes, gradients, tokens, memory):
            first = group[0].edges.start
            own = slice(*edges.searchsorted([first, group[-1].edges.stop]))
            dots = destinations.transpose(0, 1) @ sources.permute(1, 2, 0)
            scores[tokens, own] = _corners(group, dots)[:, wanted[own] - first]
    return scores
