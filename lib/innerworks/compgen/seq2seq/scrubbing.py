"""Concept scrubbing in our Transformer: an eraser after each norm of the encoder.

Fitting moves all sentences through one sublayer at a time, so six erasers cost one pass of the encoder.
It holds one site's activations: sentences x tokens x width floats, and twice that for the statistics.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from innerworks.compgen.seq2seq.batches import Batch, Sentences
from innerworks.compgen.seq2seq.decoding import batch_size
from innerworks.compgen.seq2seq.masks import gated_weights, subnetwork
from innerworks.compgen.seq2seq.model import Transformer, padding_bias, words_of
from innerworks.core.precision import plain_arithmetic
from innerworks.core.streams import tagged_seed
from innerworks.probing.checks import label_columns
from innerworks.probing.gates import hard_concrete
from innerworks.probing.masks import Theta
from innerworks.probing.modules import Eraser, editing
from innerworks.probing.noise import NO_DROPOUT, Noise
from innerworks.probing.scrubbing import BaseSites, MakeEraser, Scrubber, Visit, erasers_at, leace


class Network:
    """What is scrubbed: a whole model, or its subnetwork.

    Args:
        model: A trained model.
        theta: A mask over it, or None for the whole model.
    """

    def __init__(self, model: Transformer, theta: Theta | None = None) -> None:
        self.model = model if theta is None else subnetwork(model, theta)

    def draw(self, batch: int, part: str = "") -> Noise:
        """Make the weights ready for a batch. Only a network with sampled gates has anything to do.

        Args:
            batch: The batch's number.
            part: The start of the names of the weights that are about to be used.

        Returns:
            The batch's dropout.
        """
        return NO_DROPOUT


class TrainingModeNetwork(Network):
    """A subnetwork as the paper's published script runs it: dropout on, and gates sampled for each batch."""

    def __init__(self, model: Transformer, theta: Theta, dropout: float, seed: int) -> None:
        super().__init__(model, theta)  # a copy, whose gated weights every draw replaces
        self._full, self._used = gated_weights(model), gated_weights(self.model)
        self._theta, self._dropout, self._seed = theta, dropout, seed

    def draw(self, batch: int, part: str = "") -> Noise:
        """Sample the gates of those weights. The same batch and part always get the same draw.

        It is none of the draws that theta was fitted on, which would score far from fresh ones.
        """
        key = tagged_seed(self._seed, "training mode", part, batch)
        noise = Noise(self.model.device, key, dropout=self._dropout)
        for name, weight in self._full.items():
            if name.startswith(part):
                self._used[name].copy_(weight * hard_concrete(self._theta[name], noise.uniform(weight.shape)))
        return noise


class Words:
    """The sentences on which erasers are fitted or probed. Padding never reaches an eraser's fit.

    Args:
        model: The model whose vocabulary, marks and device are used.
        sources: The sentences, each a sequence of words or a string. Labels need a row for each word.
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

    def _spread(self, labels: Tensor) -> Tensor:
        """Turn labels [words, K] into [tokens, K]. A mark around a sentence is a token without a label."""
        labels = label_columns(labels, len(self), f"the sentences have {len(self):,} words").to(self.device)
        return labels.new_zeros(len(self._tokens), *labels.shape[1:]).index_copy_(0, self._words, labels)

    def _gather(self, activations: Sequence[Tensor]) -> Tensor:
        """A [B, S, D] for each batch -> [tokens, D], in the order of the sentences as they were given."""
        return torch.cat([x.flatten(0, 1) for x in activations])[self._tokens]


class EncoderSites(BaseSites):
    """Our encoder is a plain chain, so each sublayer can go on from the stored output of the one before."""

    def __init__(self, network: Network, words: Words) -> None:
        self.network, self.words, self.names = network, words, list(network.model.sites())

    def __len__(self) -> int:
        return len(self.words)

    def _label_rows(self, labels: Tensor) -> Tensor:
        return self.words._spread(labels)

    @plain_arithmetic()
    @torch.no_grad()
    def _through_sites(self, visit: Visit) -> None:
        network, words, model = self.network, self.words, self.network.model
        biases = [padding_bias(batch.source) for batch in words.batches]
        xs = [
            model.embed(model.source_embedding, batch.source, network.draw(number, "source_embedding"))
            for number, batch in enumerate(words.batches)
        ]
        eraser: Eraser | None = None
        for site, (name, sublayer) in enumerate(model.sites().items()):
            # A batch is erased just before use, while it is in the cache. Nothing reads the last site's.
            for number, x in enumerate(xs):
                noise = network.draw(number, f"{name}.")
                xs[number] = sublayer(eraser(x) if eraser else x, biases[number], noise)
            eraser = visit(site, words._gather(xs))


def fit_scrubber(
    network: Network, words: Words, labels: Tensor, *, svd_tol: float = 1e-6, make: MakeEraser = leace
) -> Scrubber:
    """Fit an eraser after each norm of the encoder, on the activations that the earlier ones cleaned.

    Args:
        network: The model or subnetwork.
        words: The sentences to fit on.
        labels: A row for each word and a column for each label, as from `label_matrix`.
        svd_tol, make: As for `Sites.fit`.

    Returns:
        The scrubber, for `scrubbed_matches` or `probe`.
    """
    return EncoderSites(network, words).fit(labels, svd_tol=svd_tol, make=make)


def random_scrubber(network: Network, words: Words, like: Scrubber, *, whitened: bool, seed: int) -> Scrubber:
    """Build the control for a scrubber, which removes as many directions, chosen without the labels.

    Args:
        network, words: As for `fit_scrubber`.
        like, whitened, seed: As for `Sites.random`.

    Returns:
        The random scrubber.
    """
    return EncoderSites(network, words).random(like, whitened=whitened, seed=seed)


def probe(
    network: Network, words: Words, labels: Tensor, erasers: Scrubber | Sequence[Eraser] = ()
) -> list[float]:
    """Measure how well a linear probe reads the labels after each norm of the encoder.

    Args:
        network, labels: As for `fit_scrubber`.
        words: Other sentences than those that the erasers were fitted on.
        erasers: A scrubber, an eraser for each site, or none.

    Returns:
        For each site, the mean area under the ROC curve. 0.5 is chance.
    """
    return EncoderSites(network, words).probe(labels, erasers)


@plain_arithmetic()
@torch.no_grad()
def scrubbed_matches(
    network: Network, batches: Sequence[Batch], erasers: Scrubber | Sequence[Eraser] = ()
) -> Tensor:
    """Score a network with erasers in place.

    Args:
        network: The model or subnetwork.
        batches: The sentences, from `Sentences.by_length`.
        erasers: A scrubber, an eraser for each site, or none.

    Returns:
        For each sentence, in the batches' order, whether greedy decoding gives its target.
    """
    sites = network.model.sites()
    with editing(sites, erasers_at(list(sites), erasers)):
        logits = (network.model(b.source, b.prefix, network.draw(number)) for number, b in enumerate(batches))
        return torch.cat(list(map(Batch.all_correct, batches, logits)))
