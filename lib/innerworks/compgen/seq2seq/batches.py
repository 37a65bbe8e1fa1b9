"""Sentences as tensors on the device, cut into batches of similar length.

Lengths stay on the host, so choosing and trimming a batch never waits for the device.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from innerworks.compgen.seq2seq.model import Transformer
from innerworks.compgen.seq2seq.vocabulary import END, PAD, START

Pair = tuple[Sequence[str], Sequence[str]]

POOL = 24
"""Batches sorted together. A larger pool leaves less padding, but fewer constructions in each batch."""


@dataclass(frozen=True)
class Batch:
    """Padded sentences of similar length."""

    rows: np.ndarray
    """The sentences' numbers."""
    source: Tensor
    target: Tensor
    """[B, T + 1], from the start mark to the end mark."""

    @property
    def prefix(self) -> Tensor:
        """What the decoder reads: the target without its last position."""
        return self.target[:, :-1]

    @property
    def expected(self) -> Tensor:
        """What it should predict: the target without the start mark."""
        return self.target[:, 1:]


class Sentences:
    """Source and target sentences in a model's vocabularies, on its device."""

    def __init__(self, model: Transformer, pairs: Sequence[Pair]) -> None:
        sources = [model.source_words.encode(source) for source, _ in pairs]
        targets = [[START, *model.target_words.encode(target), END] for _, target in pairs]
        self.source, self.source_lengths = _padded(sources, model.device)
        self.target, self.target_lengths = _padded(targets, model.device)

    def __len__(self) -> int:
        return len(self.source_lengths)

    def tokens_per_batch(self, size: int) -> float:
        """The mean number of tokens to predict in a batch of this size."""
        return float(self.target_lengths.mean() - 1) * min(size, len(self))

    def by_length(self, size: int) -> list[Batch]:
        """Every sentence once, with the least padding: for evaluation."""
        order = self._sorted(np.arange(len(self)))
        on_device = torch.from_numpy(order).to(self.source.device)
        return [
            self._batch(order[at : at + size], on_device[at : at + size]) for at in range(0, len(self), size)
        ]

    def shuffled(
        self, size: int, seed: int, start: int = 0, rank: int = 0, workers: int = 1
    ) -> Iterator[Batch]:
        """Epoch after epoch from batch number `start`; of each batch, the rows of worker `rank`."""
        epoch, skip = divmod(start, -(-len(self) // size))
        while True:
            random = np.random.default_rng([seed, epoch])
            # Sort by length within random pools, then take the batches in a random order.
            pools = np.split(random.permutation(len(self)), range(POOL * size, len(self), POOL * size))
            order = np.concatenate([self._sorted(pool) for pool in pools])
            on_device = torch.from_numpy(order).to(self.source.device)
            for at in random.permutation(range(0, len(self), size))[skip:]:
                mine = slice(at + rank, at + size, workers)
                yield self._batch(order[mine], on_device[mine])
            epoch, skip = epoch + 1, 0

    def _sorted(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.lexsort((self.source_lengths[rows], self.target_lengths[rows]))]

    def _batch(self, rows: np.ndarray, on_device: Tensor) -> Batch:
        source = self.source[:, : _round_up(self.source_lengths[rows].max(initial=0))]
        # It is the prefix, one token shorter than the target, whose length is rounded.
        target = self.target[:, : _round_up(self.target_lengths[rows].max(initial=1) - 1) + 1]
        return Batch(rows, source[on_device], target[on_device])


def _round_up(length: int) -> int:
    """To one of few lengths, at a few percent of padding: oneDNN compiles kernels for every new shape."""
    step = 1 if length <= 12 else 2 if length <= 32 else 4 if length <= 48 else 8 if length <= 64 else 16
    return -(-length // step) * step


def _padded(sentences: list[list[int]], device: torch.device) -> tuple[Tensor, np.ndarray]:
    lengths = np.array([len(sentence) for sentence in sentences], dtype=np.int64)
    matrix = np.full((len(sentences), lengths.max(initial=0)), PAD, dtype=np.int64)
    # A boolean index fills row by row, so all sentences go in with one assignment.
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = list(chain.from_iterable(sentences))
    return torch.from_numpy(matrix).to(device), lengths
