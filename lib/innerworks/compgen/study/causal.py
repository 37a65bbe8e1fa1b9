"""The causal analysis of one model on one pattern: erase each concept, and measure it beside the controls."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from innerworks.compgen.data.concepts import FIT, HELD_OUT, LabelSource, given_matrix, label_matrix
from innerworks.compgen.data.corpus import Corpus, Example
from innerworks.compgen.data.references import References
from innerworks.compgen.seq2seq import scrubbing
from innerworks.compgen.seq2seq.batches import Sentences
from innerworks.compgen.seq2seq.decoding import batch_size
from innerworks.compgen.seq2seq.model import Transformer
from innerworks.compgen.seq2seq.scrubbing import Network, Words
from innerworks.compgen.study.accuracy import Row
from innerworks.core.streams import tagged_seed
from innerworks.probing.erasers import LIBRARY_SVD_TOL
from innerworks.probing.scrubbing import Scrubber

Tables = dict[str, list[Row]]

NOTHING = "none"
"""The concept of the unscrubbed score, on the same sentences as the scrubbed ones."""
METHODS = {"probe": 0, "random_erasure": 2, "default_svd_tol": 1, "training_mode": 1, "placebo": 3}
"""How many further ways of erasing each control adds."""


def labelled_split(
    corpus: Corpus, pattern: str, split: str, source: LabelSource | None = None
) -> Sequence[Example]:
    """Return the `scrub` or `scrub_test` of a user's labels, or else the pattern's, or the shared one."""
    own = source.split(split) if source else f"{pattern}.{split}"
    return corpus[own if source or own in corpus else split]


class CausalAnalysis:
    """The sentences and labels of one pattern, ready for any model with the vocabulary of `model`.

    `source` says where a user's corpus has its labelled sentences, and `labels` names the label scheme.
    `sentences` limits those scored after each erasure. The splits are shuffled, so a prefix is a fair sample.
    """

    def __init__(
        self,
        model: Transformer,
        corpus: Corpus,
        task: str,
        pattern: str,
        source: LabelSource | None = None,
        *,
        svd_tol: float,
        sentences: int | None,
        labels: str = "nested",
    ) -> None:
        self.source, self.svd_tol, self.scheme, self.device = source, svd_tol, labels, model.device
        self.labelled = {use: labelled_split(corpus, pattern, use, source) for use in (FIT, HELD_OUT)}
        self.words = {use: Words(model, [e.source for e in some]) for use, some in self.labelled.items()}
        self.references = {
            name: References(corpus[split], task, limit=sentences)
            for name, split in (("gen", f"{pattern}.gen"), ("test", "test"))
        }
        self.batches = {
            name: Sentences(model, scored.pairs).by_length(batch_size(model.device))
            for name, scored in self.references.items()
        }
        self._labels: dict[tuple[str, str], Tensor] = {}

    def unscrubbed(self, network: Network, in_training_mode: Network | None = None) -> Tables:
        """Score with nothing erased, as rows of the table `scrubbing` to compare the erasures with."""
        networks = {"leace": network, "training_mode": in_training_mode}
        return {
            "scrubbing": [self._scores(s, method, Scrubber([], [])) for method, s in networks.items() if s]
        }

    def erase(
        self,
        network: Network,
        concept: str,
        controls: Mapping[str, bool],
        *,
        seed: int = 0,
        in_training_mode: Network | None = None,
    ) -> Tables:
        """Erase a concept, and return rows of `scrubbing` (by method) and `sites` (by method and site).

        `controls` switches on `probe`, `random_erasure`, `placebo` and `default_svd_tol`.
        """
        words, labels = self.words[FIT], self.labels(FIT, concept)
        leace = scrubbing.fit_scrubber(network, words, labels, svd_tol=self.svd_tol)
        scores, sites = [self._scores(network, "leace", leace)], self._residues("leace", leace)
        if controls.get("probe"):
            held_out = network, self.words[HELD_OUT], self.labels(HELD_OUT, concept)
            areas = scrubbing.probe(*held_out), scrubbing.probe(*held_out, leace.erasers)
            for row, before, after in zip(sites, *areas, strict=True):
                row |= {"probe_before": before, "probe_after": after}
        # Each concept gets directions of its own, so that one unlucky draw does not colour them all.
        seed = tagged_seed(seed, "erased concept", concept)
        if controls.get("random_erasure"):
            for method, whitened in (("random_orthogonal", False), ("random_whitened", True)):
                random = scrubbing.random_scrubber(network, words, leace, whitened=whitened, seed=seed)
                scores.append(self._scores(network, method, random))
        if controls.get("placebo"):
            scores += [
                self._scores(network, *placebo) for placebo in self._placebos(network, leace, labels, seed)
            ]
        if controls.get("default_svd_tol"):
            loose = scrubbing.fit_scrubber(network, words, labels, svd_tol=LIBRARY_SVD_TOL)
            scores.append(self._scores(network, "default_svd_tol", loose))
            sites += self._residues("default_svd_tol", loose)
        if in_training_mode is not None:
            noisy = scrubbing.fit_scrubber(in_training_mode, words, labels, svd_tol=self.svd_tol)
            scores.append(self._scores(in_training_mode, "training_mode", noisy))
        return {"scrubbing": scores, "sites": sites}

    def _placebos(
        self, network: Network, leace: Scrubber, labels: Tensor, seed: int
    ) -> Iterator[tuple[str, Scrubber]]:
        """Erase what the word predicts of the labels, what word and position do, and what those leave."""
        sites, sources = (
            scrubbing.EncoderSites(network, self.words[FIT]),
            [e.source for e in self.labelled[FIT]],
        )
        words = [word for source in sources for word in source]
        places = [place for source in sources for place in range(len(source))]
        yield "placebo_word", sites.placebo(leace, labels, words, seed=seed)
        yield "placebo_position", sites.placebo(leace, labels, words, places, seed=seed)
        yield "balanced", sites.balanced(labels, words, places)

    def labels(self, split: str, concept: str) -> Tensor:
        """Return a concept's labels [words, labels] over a scrubbing split, computed once."""
        if (split, concept) not in self._labels:
            examples = self.labelled[split]
            if self.source and self.source.is_given:
                matrix = given_matrix(examples, self.labelled[FIT])
            else:
                matrix = np.concatenate([label_matrix(e, concept, self.scheme) for e in examples])
            self._labels[split, concept] = torch.from_numpy(matrix).to(self.device)
        return self._labels[split, concept]

    def _scores(self, network: Network, method: str, scrubber: Scrubber) -> Row:
        # Sampled gates go by a batch's number, so in one call the two splits get different draws.
        every = [batch for batches in self.batches.values() for batch in batches]
        left, matches = scrubbing.scrubbed_matches(network, every, scrubber.erasers).cpu().numpy(), {}
        for name, batches in self.batches.items():
            order = np.argsort(np.concatenate([batch.rows for batch in batches]))
            matches[name], left = self.references[name].any_right(left[order]), left[len(order) :]
        percent = {name: 100 * int(right.sum()) / len(right) for name, right in matches.items()}
        return {"method": method, "sentences": len(matches["gen"]), **percent, "withdrawn": False}

    def _residues(self, method: str, scrubber: Scrubber) -> list[Row]:
        return [{"method": method, "site": site, **left} for site, left in scrubber.residues().items()]
