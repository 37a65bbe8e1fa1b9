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

from innerworks.compgen import messages
from innerworks.compgen.seq2seq.model import Transformer
from innerworks.compgen.seq2seq.vocabulary import END, PAD, START
from innerworks.core.fingerprint import fingerprint

Pair = tuple[Sequence[str], Sequence[str]]

POOL = 24
"""Batches sorted together. A larger pool leaves less padding, but fewer constructions in each batch."""
ORDINARY = 128
"""The length up to which sentences go through the model a whole batch at a time."""


@dataclass(frozen=True)
class Batch:
    """Padded sentences of similar length."""

    rows: np.ndarray
    """The sentences' numbers."""
    source: Tensor
    target: Tensor
    """[B, T + 1], from the start mark to the end mark."""
    lengths: np.ndarray
    """[B, 2]: the tokens of each source, and of each target with its marks."""

    @property
    def prefix(self) -> Tensor:
        """What the decoder reads: the target without its last position."""
        return self.target[:, :-1]

    @property
    def expected(self) -> Tensor:
        """What it should predict: the target without the start mark."""
        return self.target[:, 1:]

    def pieces(self, size: int) -> list[Batch]:
        """The batch itself, or smaller ones if a sentence is so long that padding all to it would not fit."""
        longest = self.lengths.max(1)
        if len(self.rows) <= rows_that_fit(size, longest.max(initial=0)):
            return [self] if len(self.rows) else []
        pieces, left = [], np.argsort(-longest, kind="stable")
        while len(left):
            taken, left = np.split(left, [rows_that_fit(size, longest[left[0]])])
            source, target = _widths(self.lengths[taken])
            rows = torch.from_numpy(taken).to(self.source.device)
            pieces.append(
                Batch(
                    self.rows[taken],
                    self.source[rows, :source],
                    self.target[rows, :target],
                    self.lengths[taken],
                )
            )
        return pieces


def rows_that_fit(size: int, length: int) -> int:
    """How many sentences of this length take no more memory than `size` ordinary ones; at least one.

    Attention grows with the square of the length, so each doubling leaves a quarter of the rows.
    """
    doublings = (max(0, int(length) - 1) // ORDINARY).bit_length()
    return max(1, size // 4**doublings)


class _Ragged:
    """Sentences end to end on a device, so that one long sentence does not widen all the others."""

    def __init__(self, sentences: list[list[int]], device: torch.device) -> None:
        self.lengths = np.array([len(sentence) for sentence in sentences], dtype=np.int64)
        self.longest = int(self.lengths.max(initial=0))
        self.tokens = torch.from_numpy(np.fromiter(chain(*sentences, [PAD] * self.longest), np.int64)).to(
            device
        )
        self._lengths = torch.from_numpy(self.lengths).to(device)
        self._starts = self._lengths.cumsum(0) - self._lengths

    def padded(self, rows: Tensor, width: int) -> Tensor:
        """[rows, width], or only as wide as the longest sentence of all."""
        places = torch.arange(min(width, self.longest), device=rows.device)
        windows = self.tokens[self._starts[rows, None] + places]
        return windows.masked_fill_(places >= self._lengths[rows, None], PAD)


class Sentences:
    """Source and target sentences in a model's vocabularies, on its device.

    A sentence is a sequence of words, or a string with white space between them.
    """

    def __init__(self, model: Transformer, pairs: Sequence[Pair]) -> None:
        sources = [model.source_words.encode(source) for source, _ in pairs]
        targets = [[START, *model.target_words.encode(target), END] for _, target in pairs]
        if [] in sources:
            raise messages.empty_sentence(sources.index([]))
        self.device = model.device
        self._source = _Ragged([model.marked(source) for source in sources], self.device)
        self._target = _Ragged(targets, self.device)
        self.source_lengths, self.target_lengths = self._source.lengths, self._target.lengths
        self._lengths = np.stack([self.source_lengths, self.target_lengths], 1)

    def __len__(self) -> int:
        return len(self.source_lengths)

    def content_hash(self) -> str:
        """What tells these sentences, in this order, from any others."""
        lengths = torch.from_numpy(self._lengths)
        return fingerprint({"source": self._source.tokens, "target": self._target.tokens, "lengths": lengths})

    def tokens_per_batch(self, size: int) -> float:
        """The mean number of tokens to predict in a batch of this size."""
        return float(self.target_lengths.mean() - 1) * min(size, len(self))

    def by_length(self, size: int) -> list[Batch]:
        """Every sentence once, with the least padding, in batches of at most `size`: for evaluation."""
        order = self._sorted(np.arange(len(self)))
        on_device = torch.from_numpy(order).to(self.device)
        batches = (
            self._batch(order[at : at + size], on_device[at : at + size]) for at in range(0, len(self), size)
        )
        return [piece for batch in batches for piece in batch.pieces(size)]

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
            on_device = torch.from_numpy(order).to(self.device)
            for at in random.permutation(range(0, len(self), size))[skip:]:
                mine = slice(at + rank, at + size, workers)
                yield self._batch(order[mine], on_device[mine])
            epoch, skip = epoch + 1, 0

    def _sorted(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.lexsort((self.source_lengths[rows], self.target_lengths[rows]))]

    def _batch(self, rows: np.ndarray, on_device: Tensor) -> Batch:
        lengths = self._lengths[rows]
        source, target = _widths(lengths)
        return Batch(
            rows, self._source.padded(on_device, source), self._target.padded(on_device, target), lengths
        )


def _widths(lengths: np.ndarray) -> tuple[int, int]:
    """Of the source and the target. It is the prefix, one token shorter than the target, that is rounded."""
    source, target = lengths.max(0, initial=1).tolist()
    return _round_up(source), _round_up(target - 1) + 1


def _round_up(length: int) -> int:
    """To one of few lengths, at a few percent of padding: oneDNN compiles kernels for every new shape."""
    step = 1 if length <= 12 else 2 if length <= 32 else 4 if length <= 48 else 8 if length <= 64 else 16
    return -(-length // step) * step
