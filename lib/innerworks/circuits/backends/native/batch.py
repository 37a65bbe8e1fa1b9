"""A batch of pairs, of which only the tokens from each pair's first difference on are ever run twice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain

import torch
from torch import Tensor

from innerworks.circuits.backends.base import Model
from innerworks.circuits.backends.native.forward import cache, embed, final_residual
from innerworks.circuits.backends.native.segment import KeysValues, Segment
from innerworks.circuits.metrics import Answers, Metric, WantedMetric, choose_metric
from innerworks.circuits.pairs import AlignedPair, Pair, common_length


def _packed(model: Model, rows: Sequence[Sequence[int]]) -> Tensor:
    return torch.tensor(list(chain.from_iterable(rows)), device=model.device)


@dataclass(frozen=True)
class Batch:
    """Some pairs' embeddings, packed, with all that is needed to run and measure them."""

    model: Model
    segment: Segment
    bounds: list[int]
    """Pair b has the packed tokens bounds[b] to bounds[b + 1]."""
    last: Tensor
    """[B], each pair's last token."""
    clean: Tensor
    """Embeddings [N, d]."""
    corrupted: Tensor
    answers: Answers
    metric: Metric

    def last_states(self, final: Tensor) -> Tensor:
        """What the unembedding reads at the last tokens [B, d], from the input of the logits [N, d]."""
        return self.segment.rules.norm(self.model.final_norm, final[self.last])

    def measure(self, final: Tensor) -> Tensor:
        """The metric per pair, from the input of the logits [N, d]."""
        return self.metric.measure(self.model, self.last_states(final), self.answers)


class Batcher:
    """Makes batches of a task's pairs, and runs the prefix that all of them share only once."""

    def __init__(
        self, model: Model, pairs: Sequence[Pair | AlignedPair], metric: WantedMetric = None
    ) -> None:
        self.model, self.pairs = model, model.align(pairs)
        self.metric = choose_metric(self.pairs, metric)
        self.shared = common_length([pair.clean[: pair.start] for pair in self.pairs])
        self._common: list[KeysValues] | None = None

    def _prefixes(self, pairs: Sequence[AlignedPair]) -> tuple[list[KeysValues] | None, ...]:
        """The cached prefix that all of the task's pairs share, and each of these pairs' own after it."""
        model, shared = self.model, self.shared
        if shared and self._common is None:
            tokens = _packed(model, [pairs[0].clean[:shared]])
            self._common = cache(model, Segment.of(model, [0], [shared]), tokens)
        rows = [pair.clean[shared : pair.start] for pair in pairs]
        if not any(rows):
            return self._common, None
        segment = Segment.of(model, [shared] * len(rows), [len(row) for row in rows], self._common)
        return self._common, cache(model, segment, _packed(model, rows))

    def __call__(self, indices: Sequence[int]) -> Batch:
        """The batch of the pairs with these numbers, in this order."""
        model, pairs = self.model, [self.pairs[index] for index in indices]
        starts = [pair.start for pair in pairs]
        lengths = [len(pair.clean) - pair.start for pair in pairs]
        segment = Segment.of(model, starts, lengths, *self._prefixes(pairs))
        bounds = [0, *accumulate(lengths)]
        last = torch.tensor(bounds[1:], device=model.device) - 1
        batch = Batch(
            model=model,
            segment=replace(segment, read=last),
            bounds=bounds,
            last=last,
            clean=embed(model, segment, _packed(model, [p.clean[p.start :] for p in pairs])),
            corrupted=embed(model, segment, _packed(model, [p.corrupted[p.start :] for p in pairs])),
            answers=Answers.of(pairs, model.device),
            metric=self.metric,
        )
        if not self.metric.compares_with_clean:
            return batch
        with torch.no_grad():
            logits = model.logits(batch.last_states(final_residual(model, batch.segment, batch.clean)))
        return replace(batch, answers=replace(batch.answers, clean=logits.log_softmax(-1)))
