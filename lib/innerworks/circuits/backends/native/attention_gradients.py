"""The gradients at the heads' inputs, without a copy of the residual stream for each head.

Gradients are taken at the outputs of the q, k and v projections, g [3H, N, h]. With x the (centred) residual,
r its reciprocal RMS and W a head's projection times the norm's weight, the gradient at that head's input is

    r W'g - r^2 x (g . W r x) / d.

Both terms are linear in g. So over several runs it is enough to sum r g in head space, and to keep x with the
second term's scalar per head and token. Nothing has width d per head until the scores are formed. The second
term comes from the norm's divisor, and is left out under rules that take that for a constant.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from innerworks.circuits.backends.base import Model
from innerworks.circuits.backends.native.rules import Rules
from innerworks.circuits.backends.native.sublayer import Activations, GradientSum
from innerworks.circuits.backends.native.weights import Layer


class HeadGradients(GradientSum):
    """The two terms of the formula atop this file."""

    def __init__(self, model: Model, weights: Layer, stream: Tensor, rules: Rules) -> None:
        self.model, self.weights, self.through_divisor = model, weights, rules.through_divisors
        self.scaled = stream.new_zeros(3, model.heads, len(stream), model.head_size)
        """The sum of r g."""
        self.residuals: list[Tensor] = []
        """Per run x, [N, d]."""
        self.radial: list[Tensor] = []
        """Per run the factor of x in each head's gradient, [3H, N]."""

    def add(self, record: Activations, at_taps: Sequence[Tensor]) -> None:
        """Add r g, and keep what the second term needs."""
        model, norm = self.model, self.weights.attention_norm
        x = norm.centre(record.residual.detach())
        r = norm.scale(x)
        for total, g in zip(self.scaled, at_taps, strict=True):
            total.addcmul_(g, r)
        if not self.through_divisor:
            return
        # W r x is a projection's output less what the biases add.
        offsets: Sequence[Tensor | None] = [projection.bias for projection in self.weights.qkv]
        if norm.bias is not None:
            offsets = self.weights.project(norm.bias.to(model.dtype))
        along = []
        for offset, y, g in zip(offsets, record.taps, at_taps, strict=True):
            if offset is not None:
                y = y - offset[:, None].repeat_interleave(model.heads // len(offset), dim=0)
            along.append(torch.linalg.vecdot(g, y))
        self.residuals.append(x)
        self.radial.append(torch.cat(along) * (-r.square().T / x.shape[1]))

    def expand(self, tokens: slice, out: Tensor) -> None:
        """The formula, summed over the runs."""
        norm, size, width = self.weights.attention_norm, self.model.head_size, out.shape[-1]
        for total, projection, part in zip(self.scaled, self.weights.qkv, out.chunk(3), strict=True):
            # The heads of a group share their k and v matrices, so their tokens go through them together.
            weight = projection.weight.float()
            grouped = total[:, tokens].reshape(len(weight), -1, size)
            torch.bmm(grouped, weight, out=part.view(len(weight), -1, width))
        out *= norm.weight
        if self.radial:  # per token, [3H, runs] x [runs, d] adds the second term of every run at once
            radial = torch.stack([factors[:, tokens].T for factors in self.radial], dim=-1)
            out += torch.bmm(radial, torch.stack([x[tokens] for x in self.residuals], dim=1)).transpose(0, 1)
        if norm.bias is not None:  # LayerNorm centres its input, and so its gradient
            out -= out.mean(-1, keepdim=True)
