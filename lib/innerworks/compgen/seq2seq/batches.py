"""Sentences as tensors on the device, cut into batches of similar length.

Lengths stay on the host, so choosing and trimming a batch never waits for the device.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from innerworks.compgen.seq2seq.model import END, PAD, START, UNKNOWN, Transformer
from innerworks.core.errors import InputError

Pair = tuple[Sequence[str], Sequence[str]]

POOL = 24
"""Batches sorted together. A larger pool leaves less padding, but fewer constructions in each batch."""
SHORTEST_BUCKET = 16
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
        """What the decoder should predict: the target without the start mark."""
        return self.target[:, 1:]

    def all_correct(self, logits: Tensor) -> Tensor:
        """Tell for each sentence whether every token is right. A word that training never showed never is."""
        right = (logits.max(-1).indices == self.expected) & (self.expected != UNKNOWN)
        return (right | (self.expected == PAD)).all(-1)

    def pieces(self, size: int, bucketed: bool = False) -> list["Batch"]:
        """Cut the batch up if a sentence is so long that padding all rows to its length would not fit."""
        if bucketed:
            return [in_bucket(piece, size) for piece in self.pieces(size)]
        longest = self.lengths.max(1)
        if len(self.rows) <= _rows_that_fit(size, longest.max(initial=0)):
            return [self] if len(self.rows) else []
        pieces, left = [], np.argsort(-longest, kind="stable")
        while len(left):
            taken, left = np.split(left, [_rows_that_fit(size, longest[left[0]])])
            lengths, rows = self.lengths[taken], torch.from_numpy(taken).to(self.source.device)
            source, target = _widths(lengths)
            sides = self.source[rows, :source], self.target[rows, :target]
            pieces.append(Batch(self.rows[taken], *sides, lengths))
        return pieces


def _rows_that_fit(size: int, length: int) -> int:
    """Count the sentences of this length that take no more memory than `size` ordinary ones; at least one.

    Attention grows with the square of the length, so each doubling leaves a quarter of the rows.
    """
    doublings = (max(0, int(length) - 1) // ORDINARY).bit_length()
    return max(1, size // 4**doublings)


def in_bucket(batch: Batch, size: int) -> Batch:
    """Pad lengths up to powers of two, and rows up to a full batch of `size`. The loss stays as it is."""
    source, prefix = (
        max(SHORTEST_BUCKET, 1 << (tokens.shape[1] - 1).bit_length())
        for tokens in (batch.source, batch.prefix)
    )
    # The added rows have nothing to predict, but need a source, since attention must fall somewhere.
    added = max(0, _rows_that_fit(size, max(source, prefix)) - len(batch.rows))
    sources = torch.cat([batch.source, batch.source[:1].expand(added, -1)])
    return replace(
        batch,
        source=F.pad(sources, (0, source - sources.shape[1]), value=PAD),
        target=F.pad(batch.target, (0, prefix - batch.prefix.shape[1], 0, added), value=PAD),
    )


class _Ragged:
    """Sentences end to end on a device, so that one long sentence does not widen all the others."""

    def __init__(self, sentences: list[list[int]], device: torch.device) -> None:
        self.lengths = np.array([len(sentence) for sentence in sentences], dtype=np.int64)
        self.longest = int(self.lengths.max(initial=0))
        tokens = np.fromiter(chain(*sentences, [PAD] * self.longest), np.int64)
        self.tokens = torch.from_numpy(tokens).to(device)
        self._lengths = torch.from_numpy(self.lengths).to(device)
        self._starts = self._lengths.cumsum(0) - self._lengths

    def padded(self, rows: Tensor, width: int) -> Tensor:
        """[rows, width], or only as wide as the longest sentence of all."""
        offsets = torch.arange(min(width, self.longest), device=rows.device)
        windows = self.tokens[self._starts[rows, None] + offsets]
        return windows.masked_fill_(offsets >= self._lengths[rows, None], PAD)


class Sentences:
    """Source and target sentences as numbers, ready to be cut into batches.

    Args:
        model: The model whose vocabularies and device are used.
        pairs: Each source with its target. A sentence is a sequence of words, or a string with spaces.
    """

    def __init__(self, model: Transformer, pairs: Sequence[Pair]) -> None:
        sources = [model.source_words.encode(source) for source, _ in pairs]
        targets = [[START, *model.target_words.encode(target), END] for _, target in pairs]
        if [] in sources:
            raise InputError(f"The sentence at index {sources.index([])} has no words.")
        self.device = model.device
        self._source = _Ragged([model.marked(source) for source in sources], self.device)
        self._target = _Ragged(targets, self.device)
        self.source_lengths, self.target_lengths = self._source.lengths, self._target.lengths
        self._lengths = np.stack([self.source_lengths, self.target_lengths], 1)

    def __len__(self) -> int:
        return len(self.source_lengths)

    @property
    def facts(self) -> list[Tensor]:
        """The tokens and lengths that tell these sentences, in this order, from any others."""
        return [self._source.tokens, self._target.tokens, torch.from_numpy(self._lengths)]

    def tokens_per_batch(self, size: int) -> float:
        """Measure how much there is to predict in an average batch.

        Args:
            size: The sentences in a batch.

        Returns:
            The mean number of target tokens.
        """
        return float(self.target_lengths.mean() - 1) * min(size, len(self))

    def by_length(self, size: int) -> list[Batch]:
        """Cut the sentences into batches for evaluation.

        Args:
            size: The most sentences in a batch.

        Returns:
            Batches that hold every sentence once, sorted by length so that they need the least padding.
        """
        order = self._sorted(np.arange(len(self)))
        on_device = torch.from_numpy(order).to(self.device)
        batches = (
            self._batch(order[at : at + size], on_device[at : at + size]) for at in range(0, len(self), size)
        )
        return [piece for batch in batches for piece in batch.pieces(size)]

    def shuffled(
        self, size: int, seed: int, start: int = 0, rank: int = 0, workers: int = 1
    ) -> Iterator[Batch]:
        """Cut the sentences into batches for training, epoch after epoch.

        Args:
            size: The sentences in a batch, over all workers.
            seed: The seed of their order.
            start: The number of batches to skip, when training resumes.
            rank: The number of this worker.
            workers: The number of workers that share each batch.

        Returns:
            An endless iterator of this worker's rows of each batch.
        """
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
        sides = self._source.padded(on_device, source), self._target.padded(on_device, target)
        return Batch(rows, *sides, lengths)


def _widths(lengths: np.ndarray) -> tuple[int, int]:
    """Of the source and the target. It is the prefix, one token shorter than the target, that is rounded."""
    source, target = lengths.max(0, initial=1).tolist()
    return _round_up(source), _round_up(target - 1) + 1


def _round_up(length: int) -> int:
    """To one of few lengths, at a few percent of padding: oneDNN compiles kernels for every new shape."""
    step = 1 if length <= 12 else 2 if length <= 32 else 4 if length <= 48 else 8 if length <= 64 else 16
    return -(-length // step) * step
