"""The compgen study in small: train a model to write letters backwards, mask it, and erase a concept."""

from functools import cached_property
from random import Random

import torch

from innerworks import compgen
from innerworks.doctor.findings import Finding, verdict
from innerworks.doctor.machine import missing_for_compiling, seconds

_SHAPE = compgen.Architecture(layers=1, heads=2, width=32, feed_forward=48)
_TRAINING = compgen.Schedule(epochs=7, batch_size=32, learning_rate=0.01, decay_share=0.5, dropout=0.05)
_MASKING = compgen.Schedule(epochs=4, batch_size=32, learning_rate=0.1, decay_share=0.5)


class Rehearsal:
    """Three checks on one model. All sentences have one length, so a compiled step needs a single graph."""

    def __init__(self, device: torch.device, compiled: bool) -> None:
        self.device, self.compiled = device, compiled
        random = Random(0)
        self.sources = [tuple(random.choices("abcdef", k=4)) for _ in range(640)]
        self.pairs = [(source, tuple(map(str.upper, reversed(source)))) for source in self.sources]
        self.model: compgen.Transformer | None = None
        """The trained model, once `training` has passed."""

    @cached_property
    def _not_possible(self) -> Finding:
        missing = missing_for_compiling(self.device) if self.compiled else None
        reason = f"run.compile needs {missing}; nothing else does" if missing else "training did not pass"
        return Finding("skipped", reason)

    def _accuracy(self, model: compgen.Transformer) -> float:
        return float(compgen.exact_match(model, self.pairs).mean())

    def training(self) -> Finding:
        """Check that the model learns the task."""
        if self.compiled and missing_for_compiling(self.device):
            return self._not_possible
        model = compgen.new_model(self.pairs, _SHAPE).to(self.device)
        taken = seconds(
            lambda: compgen.train(model, self.pairs, _TRAINING, compile=self.compiled), self.device
        )
        accuracy = self._accuracy(model)
        self.model = model if accuracy >= 0.9 else None
        summary = f"{accuracy:.0%} of sentences right, after {taken:.0f} s"
        return verdict(self.model is not None, summary, accuracy=accuracy, seconds=taken)

    def mask(self) -> Finding:
        """Check that a subnetwork drops weights and keeps the task."""
        if self.model is None:
            return self._not_possible
        theta = compgen.train_mask(self.model, self.pairs, _MASKING, compile=self.compiled)
        kept = torch.cat([logits.flatten() > 0 for logits in theta.values()]).float().mean().item()
        accuracy = self._accuracy(compgen.subnetwork(self.model, theta))
        summary = f"{accuracy:.0%} right with {kept:.0%} of the weights"
        return verdict(accuracy >= 0.8 and kept <= 0.8, summary, accuracy=accuracy, kept=kept)

    def erasure(self) -> Finding:
        """Check that a linear probe finds the letter a at every site before erasure, and at none after."""
        if self.model is None:
            return self._not_possible
        network, words = compgen.Network(self.model), compgen.Words(self.model, self.sources)
        is_a = [[float(letter == "a")] for source in self.sources for letter in source]
        labels = torch.tensor(is_a, device=self.device)
        erasers = compgen.fit_scrubber(network, words, labels).erasers
        before, after = compgen.probe(network, words, labels), compgen.probe(network, words, labels, erasers)
        summary = f"a probe's area under the curve falls from {min(before):.2f} to {max(after):.2f}"
        passed = all(area >= 0.9 for area in before) and all(area <= 0.6 for area in after)
        return verdict(passed, summary, before=before, after=after)
