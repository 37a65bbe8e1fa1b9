"""Concept scrubbing in our Transformer: an eraser after each norm of the encoder.

Fitting moves all sentences through one sublayer at a time, so six erasers cost one pass of the encoder.
It holds one site's activations: sentences x tokens x width floats, and twice that for the statistics.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from innerworks.compgen import messages
from innerworks.compgen.analysis.decoding import all_correct, batch_size
from innerworks.compgen.analysis.hooks import editing
from innerworks.compgen.analysis.scrubber import Make, Scrubber, Visit, Walk, leace
from innerworks.compgen.masks import Theta, gated_weights, sampled_weights, subnetwork
from innerworks.compgen.seq2seq.batches import Batch, Sentences
from innerworks.compgen.seq2seq.model import Eraser, Transformer, padding_bias
from innerworks.compgen.seq2seq.noise import NO_DROPOUT, Noise
from innerworks.compgen.seq2seq.vocabulary import words_of


class Network:
    """What is scrubbed: a whole model, or with `theta` its subnetwork."""

    def __init__(self, model: Transformer, theta: Theta | None = None) -> None:
        self.model = model if theta is None else subnetwork(model, theta)

    def draw(self, batch: int, part: str = "") -> Noise:
        """Make the weights whose names start with `part` ready for a batch, and return its dropout."""
        return NO_DROPOUT


class TrainingModeNetwork(Network):
    """A subnetwork as the paper's published script runs it: dropout on, and gates sampled for each batch."""

    def __init__(self, model: Transformer, theta: Theta, dropout: float, seed: int) -> None:
        super().__init__(copy.deepcopy(model))
        self._full, self._used = gated_weights(model), gated_weights(self.model)
        self._theta, self._dropout, self._seed = theta, dropout, seed

    def draw(self, batch: int, part: str = "") -> Noise:
        """Sample the gates of those weights. The same batch and part always get the same draw."""
        noise = Noise(self.model.device, self._seed, batch, *part.encode(), dropout=self._dropout)
        weights = {name: weight for name, weight in self._full.items() if name.startswith(part)}
        for name, weight in sampled_weights(weights, self._theta, noise).items():
            self._used[name].copy_(weight)
        return noise


class Words:
    """Sentences in batches, and which positions hold a token: padding never reaches an eraser's fit.

    The tokens are the words and, if the model has them, the marks around each sentence.
    """

    def __init__(self, model: Transformer, sources: Sequence[Sequence[str]]) -> None:
        sentences = Sentences(model, [(source, ()) for source in sources])
        self.device = model.device
        self.batches = sentences.by_length(2 * batch_size(model.device))
        lengths = sentences.source_lengths
        # Where each sentence starts once all padded batches are flattened and laid end to end.
        starts, size = np.zeros(len(lengths), dtype=np.int64), 0
        for batch in self.batches:
            starts[batch.rows] = size + np.arange(len(batch.rows)) * batch.source.shape[1]
            size += batch.source.numel()
        positions = [start + np.arange(length) for start, length in zip(starts, lengths, strict=True)]
        self._tokens = torch.from_numpy(np.concatenate(positions)).to(self.device)
        word = -1  # no mark has this number
        marked = [model.marked([word] * len(words_of(source))) for source in sources]
        self._words = torch.from_numpy(np.flatnonzero(np.concatenate(marked) == word)).to(self.device)

    def __len__(self) -> int:
        return len(self._words)

    def spread(self, labels: Tensor) -> Tensor:
        """[words, K] -> [tokens, K]. A mark has no label."""
        if len(labels) != len(self):
            raise messages.labels_do_not_match(len(labels), len(self))
        labels = labels.to(self.device)
        return labels.new_zeros(len(self._tokens), *labels.shape[1:]).index_copy_(0, self._words, labels)

    def gather(self, activations: Sequence[Tensor]) -> Tensor:
        """A [B, S, D] for each batch -> [tokens, D], in the order of the sentences as they were given."""
        return torch.cat([x.flatten(0, 1) for x in activations])[self._tokens]


@torch.no_grad()
def through_sites(network: Network, words: Words, visit: Visit) -> None:
    """Show `visit` each site's number and activations [tokens, D], and apply the eraser that it returns."""
    model = network.model
    biases = [padding_bias(batch.source) for batch in words.batches]
    xs = [
        model.embed(model.source_embedding, batch.source, network.draw(number, "source_embedding"))
        for number, batch in enumerate(words.batches)
    ]
    eraser: Eraser | None = None
    for site, (name, sublayer) in enumerate(model.sites().items()):
        # A batch is erased just before it is used, while it is in the cache. Nothing reads the last site's.
        for number, x in enumerate(xs):
            xs[number] = sublayer(
                eraser(x) if eraser else x, biases[number], network.draw(number, f"{name}.")
            )
        eraser = visit(site, words.gather(xs))


class _EncoderWalk(Walk):
    """Our encoder is a plain chain, so each sublayer can go on from the stored output of the one before."""

    def __init__(self, network: Network, words: Words) -> None:
        self.network, self.words, self.names = network, words, list(network.model.sites())

    def __len__(self) -> int:
        return len(self.words)

    def rows(self, labels: Tensor) -> Tensor:
        return self.words.spread(labels)

    def through_sites(self, visit: Visit) -> None:
        through_sites(self.network, self.words, visit)


def fit_scrubber(
    network: Network, words: Words, labels: Tensor, *, svd_tol: float = 1e-6, make: Make = leace
) -> Scrubber:
    """Erase `labels` [words, K] with LEACE, or with what `make` builds from a site's statistics."""
    return _EncoderWalk(network, words).fit(labels, svd_tol=svd_tol, make=make)


def random_scrubber(network: Network, words: Words, like: Scrubber, *, whitened: bool, seed: int) -> Scrubber:
    """A control: at each site, remove as many directions as `like` does, chosen without the labels."""
    return _EncoderWalk(network, words).random(like, whitened=whitened, seed=seed)


def probe(network: Network, words: Words, labels: Tensor, erasers: Sequence[Eraser] = ()) -> list[float]:
    """For each site, how well a linear probe reads the labels from what leaves it."""
    return _EncoderWalk(network, words).probe(labels, erasers)


@torch.no_grad()
def scrubbed_matches(network: Network, batches: Sequence[Batch], erasers: Sequence[Eraser] = ()) -> Tensor:
    """Exact match of each sentence, in the batches' order, with the erasers in place."""
    sites = network.model.sites()
    if erasers and len(erasers) != len(sites):
        raise messages.erasers_do_not_match(len(erasers), len(sites))
    with editing(sites, dict(zip(sites, erasers, strict=False))):
        return torch.cat(
            [
                all_correct(network.model(batch.source, batch.prefix, network.draw(number)), batch)
                for number, batch in enumerate(batches)
            ]
        )
