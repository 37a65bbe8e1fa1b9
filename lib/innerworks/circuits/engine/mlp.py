"""The MLP sublayer: one node with one input, whose output already has the stream's width."""

from collections.abc import Sequence

import torch
from torch import Tensor

from innerworks.circuits.engine.segment import Segment
from innerworks.circuits.engine.sublayer import GradientSum, Record, Rerun, Sublayer


class Mlp(Sublayer):
    """A plain or gated MLP with its norm. The tap is its input."""

    @property
    def size(self) -> int:
        """d, the width of the stream."""
        return self.model.graph.width

    def _compute(self, residual: Tensor) -> Tensor:
        weights = self.weights
        x = weights.mlp_norm(residual).to(self.model.dtype)
        if weights.gate is None:
            return weights.down(weights.activation(weights.up(x))).float()
        return weights.down(weights.activation(weights.gate(x)) * weights.up(x)).float()

    def run(self, segment: Segment, residual: Tensor, output: Tensor | None = None) -> Record:
        """Each token on its own, so `segment` is not needed."""
        tap = residual.view_as(residual)  # an alias, whose gradient leaves out the skip connection
        if torch.is_grad_enabled():
            tap.requires_grad_()
        return Record(residual, (tap,), self._compute(tap)[None] if output is None else output)

    def write(self, output: Tensor) -> Tensor:
        """The output itself."""
        return output.squeeze(0)

    def expand(self, change: Tensor, out: Tensor) -> None:
        """A copy."""
        out.copy_(change)

    def gradient_sum(self, stream: Tensor) -> GradientSum:
        """A plain sum."""
        return _InputGradient(stream)

    def rerun(
        self, segment: Segment, base: Record, which: Rerun, shifts: Sequence[Tensor], out: Tensor
    ) -> None:
        """It may run on an unchanged input: under mean ablation the base run's output is not its own."""
        shifted = sum((shift[0] for shift in shifts if len(shift)), start=base.residual)
        out.copy_(self._compute(shifted) - base.output)


class _InputGradient(GradientSum):
    def __init__(self, stream: Tensor) -> None:
        self.total = torch.zeros_like(stream)

    def add(self, record: Record, at_taps: Sequence[Tensor]) -> None:
        self.total += at_taps[0]

    def expand(self, tokens: slice, out: Tensor) -> None:
        out[0] = self.total[tokens]
