"""The two factors of an edge's score, and their product for every edge.

Both factors are summed over the runs in their sublayers' own small spaces. Only at the end, and a few tokens
at a time, are they expanded to the stream's width, where one float32 product fills several layers' scores.
"""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor

from innerworks.circuits.engine.batch import Batch
from innerworks.circuits.engine.forward import Trace, sublayer_at
from innerworks.circuits.engine.memory import SCORE_CHUNK, score_groups
from innerworks.pipeline.kernels import linear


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
        model = batch.model
        self.sums = [sublayer_at(model, place).gradient_sum(batch.clean) for place in model.graph.sublayers]
        self.at_logits = torch.zeros_like(batch.clean)

    def add(self, run: Trace, at_taps: Sequence[Sequence[Tensor]], at_logits: Tensor) -> None:
        """Add one run's gradients, as `Scorer.gradients` gives them."""
        for total, record, gradients in zip(self.sums, run.records.values(), at_taps, strict=True):
            total.add(record, gradients)
        self.at_logits += at_logits


def _over_tokens(
    changes: SourceChanges, gradients: DestinationGradients, tokens: slice, room: Tensor
) -> Tensor:
    """[edges], summed over n tokens. It works in `room` [sources + a group's destinations, n, d]."""
    graph = changes.batch.model.graph
    sources = room[: len(graph.sources)]
    changes.expand(tokens, sources)
    sums, products = iter(gradients.sums), []
    for group in score_groups(graph):
        rows = [place.destinations for place in group]
        destinations = room[len(sources) : len(sources) + sum(rows)]
        for part in destinations.split(rows):
            next(sums).expand(tokens, part)
        # Flattening tokens into the width makes the dot product sum over them too. All of a group's
        # destinations meet all that any of them reads, and each sublayer then keeps its own corner.
        dots = linear(sources[: group[-1].reads].flatten(1), destinations.flatten(1)).T
        products += [part[:, : p.reads].flatten() for p, part in zip(group, dots.split(rows), strict=True)]
    return torch.cat([*products, sources.flatten(1) @ gradients.at_logits[tokens].flatten()])


def edge_products(
    changes: SourceChanges, gradients: DestinationGradients, fold_of: Sequence[int], folds: int
) -> Tensor:
    """[folds, edges]: change . gradient, summed over tokens. Pair b of the batch counts in `fold_of[b]`."""
    batch, graph = changes.batch, changes.batch.model.graph
    scores = batch.clean.new_zeros(folds, graph.edges)
    rows = len(graph.sources) + sum(place.destinations for place in score_groups(graph)[0])
    memory = scores.new_empty(rows * SCORE_CHUNK * graph.width)  # allocated once, for all chunks
    for fold, members in groupby(range(len(fold_of)), key=fold_of.__getitem__):
        pairs = list(members)
        start, stop = batch.bounds[pairs[0]], batch.bounds[pairs[-1] + 1]
        for begin in range(start, stop, SCORE_CHUNK):
            length = min(SCORE_CHUNK, stop - begin)
            # A shorter chunk takes the front of the memory, which unlike a slice of tokens is contiguous.
            room = memory[: rows * length * graph.width].view(rows, length, graph.width)
            scores[fold] += _over_tokens(changes, gradients, slice(begin, begin + length), room)
    return scores
