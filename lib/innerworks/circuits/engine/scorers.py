"""Ways to score an edge: where along the path gradients are taken, and by which backward rules."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from innerworks.circuits import messages
from innerworks.circuits.engine.batch import Batch
from innerworks.circuits.engine.forward import Trace


@dataclass(frozen=True)
class Scorer:
    """Takes the metric's true gradients at some points. A subclass may have other backward rules."""

    name: str
    points: tuple[float, ...]
    """Its path: distinct shares of the way from the corrupted embeddings (0) to the clean ones (1)."""

    def gradients(self, batch: Batch, run: Trace) -> tuple[list[list[Tensor]], Tensor]:
        """Its backward rules: the gradients at each sublayer's taps, and at the input of the logits."""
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

SCORERS: dict[str, Callable[[int], Scorer]] = {"eap-ig": eap_ig, "eap": lambda steps: EAP}
"""By name, from the number of steps."""


def choose_scorer(method: str | Scorer, steps: int) -> Scorer:
    """The scorer of this name, or the given one."""
    if isinstance(method, Scorer):
        return method
    if method not in SCORERS:
        raise messages.unknown("method", method, SCORERS)
    return SCORERS[method](steps)
