"""A batch of pairs, of which only the tokens from each pair's first difference on are ever run twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import torch
from torch import Tensor

from innerworks.circuits.engine.architecture import Model
from innerworks.circuits.engine.attention import KeysValues, Segment
from innerworks.circuits.engine.forward import cache, embed
from innerworks.circuits.pairs import AlignedPair, common_length


def _packed(model: Model, rows: Sequence[Sequence[int]]) -> Tensor:
    return torch.tensor(list(chain.from_iterable(rows)), device=model.device)


@dataclass(frozen=True)
class Batch:
    model: Model
    segment: Segment
    bounds: list[int]
    """Pair b has the packed tokens bounds[b] to bounds[b + 1]."""
    last: Tensor
    clean: Tensor
    """Embeddings [N, width]."""
    corrupted: Tensor
    answers: Tensor
    """Token ids [B, answers]."""
    signs: Tensor
    """1 for a correct answer, -1 for an incorrect one, 0 for padding."""
    probabilities: bool

    def metric(self, final: Tensor) -> Tensor:
        """Per pair: the difference of two logits, or of the probabilities of two sets of answers."""
        x = self.model.final_norm(final[self.last])
        head = self.model.unembedding
        if self.probabilities:
            values = head(x.to(self.model.dtype)).float().softmax(-1).gather(1, self.answers)
        else:
            values = torch.linalg.vecdot(head.weight[self.answers].float(), x[:, None])
            values = values if head.bias is None else values + head.bias[self.answers]
        return (values * self.signs).sum(-1)


class Batcher:
    """Makes batches of a task's pairs, and runs the prefix that all of them share only once."""

    def __init__(self, model: Model, pairs: Sequence[AlignedPair]) -> None:
        self.model, self.pairs = model, pairs
        self.shared = common_length([pair.clean[: pair.start] for pair in pairs])
        self.probabilities = any(len(pair.correct) + len(pair.incorrect) > 2 for pair in pairs)
        self._common: list[KeysValues] | None = None

    def _prefixes(self, pairs: Sequence[AlignedPair]) -> tuple[list[KeysValues] | None, ...]:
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
        model, pairs = self.model, [self.pairs[index] for index in indices]
        starts = [pair.start for pair in pairs]
        lengths = [len(pair.clean) - pair.start for pair in pairs]
        segment = Segment.of(model, starts, lengths, *self._prefixes(pairs))
        bounds = [0, *accumulate(lengths)]
        width = max(len(pair.correct) + len(pair.incorrect) for pair in pairs)
        answers = [[*p.correct, *p.incorrect, *[0] * width][:width] for p in pairs]
        signs = [([1.0] * len(p.correct) + [-1.0] * len(p.incorrect) + [0.0] * width)[:width] for p in pairs]
        return Batch(
            model=model,
            segment=segment,
            bounds=bounds,
            last=torch.tensor(bounds[1:], device=model.device) - 1,
            clean=embed(model, segment, _packed(model, [p.clean[p.start :] for p in pairs])),
            corrupted=embed(model, segment, _packed(model, [p.corrupted[p.start :] for p in pairs])),
            answers=torch.tensor(answers, device=model.device),
            signs=torch.tensor(signs, device=model.device),
            probabilities=self.probabilities,
        )
