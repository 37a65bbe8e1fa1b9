"""The MLP sublayer: one node with one input, whose output already has the stream's width."""

from collections.abc import Sequence

import torch
from torch import Tensor

from innerworks.circuits.backends.native.rules import Rules
from innerworks.circuits.backends.native.segment import Segment
from innerworks.circuits.backends.native.sublayer import Activations, GradientSum, Rerun, Sublayer


class Mlp(Sublayer):
    """A plain or gated MLP with its norm. The tap is its input."""

    @property
    def size(self) -> int:
        """d, the width of the stream."""
        return self.model.graph.width

    def _compute(self, segment: Segment, residual: Tensor) -> Tensor:
        """No attention follows the model's last sublayer, so there only the tokens that are read matter."""
        if segment.read is None or self.place.nodes.stop < self.model.graph.logits.nodes.start:
            return self._of_tokens(segment.rules, residual)
        output = self._of_tokens(segment.rules, residual[segment.read])
        return torch.zeros_like(residual).index_put_((segment.read,), output)

    def _of_tokens(self, rules: Rules, residual: Tensor) -> Tensor:
        weights = self.weights
        x = rules.norm(weights.mlp_norm, residual).to(self.model.dtype)
        if weights.gate is None:
            hidden = rules.activation(weights.activation, weights.up(x))
        else:
            hidden = rules.gated(rules.activation(weights.activation, weights.gate(x)), weights.up(x))
        output = weights.down(hidden).float()
        return output if weights.after_mlp is None else rules.norm(weights.after_mlp, output)

    def run(self, segment: Segment, residual: Tensor, output: Tensor | None = None) -> Activations:
        """Each token on its own."""
        tap = residual.view_as(residual)  # an alias, whose gradient leaves out the skip connection
        if torch.is_grad_enabled():
            tap.requires_grad_()
        return Activations(residual, (tap,), self._compute(segment, tap)[None] if output is None else output)

    def write(self, output: Tensor) -> Tensor:
        """The output itself."""
        return output.squeeze(0)

    def expand(self, change: Tensor, out: Tensor) -> None:
        """A copy."""
        out.copy_(change)

    def gradient_sum(self, stream: Tensor, rules: Rules) -> GradientSum:
        """A plain sum."""
        return _InputGradient(stream)

    def rerun(self, segment: Segment, base: Activations, which: Rerun, shift: Tensor, out: Tensor) -> None:
        """It may run on an unchanged input: under mean ablation the base run's output is not its own."""
        shifted = base.residual + shift[0] if len(shift) else base.residual
        torch.sub(self._compute(segment, shifted), base.output[0], out=out[0])

    def respond(self, segment: Segment, base: Activations, shift: Tensor) -> Tensor:
        """Its one input is shifted."""
        return self._compute(segment, base.residual + shift[0]) - base.output


class _InputGradient(GradientSum):
    def __init__(self, stream: Tensor) -> None:
        self.total = torch.zeros_like(stream)

    def add(self, record: Activations, at_taps: Sequence[Tensor]) -> None:
        self.total += at_taps[0]

    def expand(self, tokens: slice, out: Tensor) -> None:
        out[0] = self.total[tokens]
