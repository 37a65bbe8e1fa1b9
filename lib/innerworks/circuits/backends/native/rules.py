"""Backward rules: how a gradient passes through the steps of a run that are not linear.

The sublayers do all such steps through their segment's rules. The forward values are the same under any.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from innerworks.circuits.backends.native.weights import Norm

Elementwise = Callable[[Tensor], Tensor]

_LEAST_CHANGE = 1e-3  # of an activation's input; below it a secant is mostly rounding error


class Rules:
    """The ordinary backward rules, which are the true derivatives."""

    through_divisors = True
    """Whether a gradient passes through a norm's divisor."""

    def norm(self, norm: Norm, x: Tensor) -> Tensor:
        """Apply a norm."""
        return norm(x)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """Multiply two matrices that both depend on the prompt and have the same leading axes."""
        return a @ b

    def gated(self, gate: Tensor, up: Tensor) -> Tensor:
        """Multiply an MLP's gate by its other projection. It may overwrite `up`."""
        return gate * up if up.requires_grad else up.mul_(gate)

    def activation(self, function: Elementwise, x: Tensor) -> Tensor:
        """Apply an activation function."""
        return function(x)


class Midpoint(Rules):
    """Rules under which products and activations pass on their change between two runs exactly.

    An instance serves two runs of one batch. The first, without gradients, is the corrupted one and leaves
    its operands here. The second takes them up in the same order.
    """

    through_divisors = False

    def __init__(self) -> None:
        self._corrupted: deque[Tensor] = deque()

    def norm(self, norm: Norm, x: Tensor) -> Tensor:
        """The divisor is a constant. Centring stays."""
        if not x.requires_grad:
            return norm(x)
        centred = norm.centre(x)
        y = centred * norm.scale(centred.detach()) * norm.weight
        return y if norm.bias is None else y + norm.bias

    def _product(self, multiply: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
        """Δ(ab) = Δa mean(b) + mean(a) Δb."""
        if not torch.is_grad_enabled():
            self._corrupted += a, b
            return multiply(a, b)
        means = [torch.lerp(x.detach(), self._corrupted.popleft(), 0.5) for x in (a, b)]
        return _AtMeans.apply(multiply, a, b, *means)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """Each operand's gradient uses the other's mean over the two runs."""
        return self._product(torch.matmul, a, b)

    def gated(self, gate: Tensor, up: Tensor) -> Tensor:
        """Each factor's gradient uses the other's mean over the two runs."""
        return self._product(torch.mul, gate, up)

    def activation(self, function: Elementwise, x: Tensor) -> Tensor:
        """The slope is the secant between the two runs, or the derivative where they meet."""
        if not torch.is_grad_enabled():
            self._corrupted.append(x)
            return function(x)
        clean, corrupted = x.detach().float().requires_grad_(), self._corrupted.popleft().float()
        y = function(clean)
        (derivative,) = torch.autograd.grad(y, clean, torch.ones_like(y))
        with torch.no_grad():
            change = clean - corrupted
            slope = torch.where(change.abs() > _LEAST_CHANGE, (y - function(corrupted)) / change, derivative)
        return y.detach().to(x.dtype) + slope.to(x.dtype) * (x - x.detach())


class _AtMeans(torch.autograd.Function):
    """A product whose backward pass is that of the same product of two other operands."""

    @staticmethod
    def forward(ctx: Any, multiply: Any, a: Tensor, b: Tensor, mean_a: Tensor, mean_b: Tensor) -> Tensor:
        ctx.multiply = multiply
        ctx.save_for_backward(mean_a, mean_b)
        return multiply(a, b)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b = ctx.saved_tensors
        at_a, at_b = (grad @ b.mT, a.mT @ grad) if ctx.multiply is torch.matmul else (grad * b, a * grad)
        return None, at_a, at_b, None, None
