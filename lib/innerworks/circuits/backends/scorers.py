"""Ways to score an edge: where along the path gradients are taken, and by which backward rules."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from innerworks.circuits import messages
from innerworks.circuits.backends.native.batch import Batch
from innerworks.circuits.backends.native.forward import Trace
from innerworks.circuits.backends.native.memory import Work
from innerworks.circuits.backends.native.rules import Midpoint, Rules
from innerworks.circuits.metrics import Metric


@dataclass(frozen=True)
class Scorer:
    """Takes the metric's gradients at some points."""

    name: str
    points: tuple[float, ...]
    """Its path: distinct shares of the way from the corrupted embeddings (0) to the clean ones (1)."""
    rules: type[Rules] = Rules

    @property
    def work(self) -> Work:
        """What its memory depends on."""
        return "midpoint" if self.rules is Midpoint else len(self.points)

    def gradients(self, batch: Batch, run: Trace) -> tuple[list[list[Tensor]], Tensor]:
        """The gradients at each sublayer's taps, and at the input of the logits."""
        taps = [tap for record in run.records.values() for tap in record.taps]
        with torch.enable_grad():
            # Pairs do not interact, so the gradient of their sum is each pair's own at its own tokens.
            found = iter(torch.autograd.grad(batch.measure(run.final).sum(), [*taps, run.final]))
        return [[next(found) for _ in record.taps] for record in run.records.values()], next(found)


def eap_ig(steps: int) -> Scorer:
    """Integrated gradients over the embeddings (Hanna et al. 2024): k / T of the way, for k below T."""
    return Scorer("eap-ig", tuple(k / steps for k in range(steps)))


EAP = Scorer("eap", (1.0,))
"""Edge attribution patching (Syed et al. 2023): one gradient, on the clean run."""

MIDPOINT = Scorer("midpoint", (1.0,), Midpoint)
"""One backward pass on the clean run, by rules that know the corrupted one (lmjantsch/circuit_discovery)."""

SCORERS: dict[str, Callable[[int], Scorer]] = {
    "eap-ig": eap_ig,
    "eap": lambda steps: EAP,
    "midpoint": lambda steps: MIDPOINT,
}
"""By name, from the number of steps."""


def choose_scorer(method: str | Scorer, steps: int, metric: Metric | None = None) -> Scorer:
    """The scorer of this name, or the given one, if it can score by the metric."""
    if steps < 1:
        raise messages.too_few(steps=steps)
    if not isinstance(method, Scorer) and method not in SCORERS:
        raise messages.unknown("method", method, SCORERS)
    scorer = method if isinstance(method, Scorer) else SCORERS[method](steps)
    if metric is not None and metric.compares_with_clean and scorer.points == (1.0,):
        raise messages.flat_at_clean(metric.name, scorer.name)
    return scorer
