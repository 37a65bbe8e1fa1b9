"""One view of every supported family's weights. Nothing is copied or changed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from innerworks.pipeline.kernels import linear


@dataclass(frozen=True)
class Linear:
    """A weight matrix and its bias."""

    weight: Tensor
    """[out, in]"""
    bias: Tensor | None

    @classmethod
    def of(cls, module: Any, *, transposed: bool = False) -> "Linear":
        """A view of a module's. GPT-2 keeps its matrices `transposed`."""
        weight = module.weight.detach()
        return cls(weight.T if transposed else weight, None if module.bias is None else module.bias.detach())

    def __call__(self, x: Tensor) -> Tensor:
        """Computed in the dtype of `x`."""
        return linear(x, self.weight.to(x.dtype), None if self.bias is None else self.bias.to(x.dtype))


@dataclass(frozen=True)
class Norm:
    """LayerNorm if it has a bias, else RMSNorm. Always in float32."""

    weight: Tensor
    bias: Tensor | None
    eps: float

    @classmethod
    def of(cls, module: Any) -> "Norm":
        """A float32 copy of a module's few weights."""
        if isinstance(module, torch.nn.LayerNorm):
            return cls(module.weight.detach().float(), module.bias.detach().float(), module.eps)
        return cls(module.weight.detach().float(), None, module.variance_epsilon)

    def centre(self, x: Tensor) -> Tensor:
        """x less its mean for a LayerNorm, and x itself for an RMSNorm."""
        return x if self.bias is None else x - x.mean(-1, keepdim=True)

    def scale(self, centred: Tensor) -> Tensor:
        """r, the reciprocal of the root mean square."""
        length = torch.linalg.vector_norm(centred, dim=-1, keepdim=True)
        return torch.rsqrt(length.square() / centred.shape[-1] + self.eps)

    def __call__(self, x: Tensor) -> Tensor:
        """Normalise the last axis."""
        if self.bias is not None:
            return F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)
        if x.requires_grad:
            return _RmsNorm.apply(x, self.scale(x.detach()), self.weight)
        return (x * self.scale(x)).mul_(self.weight)


class _RmsNorm(torch.autograd.Function):
    """Keeps only x and r for the backward pass, which takes a third of autograd's passes over memory."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, r: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, r, weight)
        return (x * r).mul_(weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        x, r, weight = ctx.saved_tensors
        # With g = r w grad, the gradient is g less its part along x: g - r^2 x (g . x) / d.
        grad = (grad * weight).mul_(r)
        along = torch.linalg.vecdot(grad, x).unsqueeze(-1) * r.square()
        return grad.addcmul_(x, along, value=-1 / x.shape[-1]), None, None


@dataclass(frozen=True)
class Layer:
    """One block's weights. `block` says how its sublayers are wired."""

    attention_norm: Norm
    qkv: tuple[Linear, Linear, Linear]
    out: Linear
    scaling: float
    mlp_norm: Norm
    gate: Linear | None
    up: Linear
    down: Linear
    activation: Callable[[Tensor], Tensor]
    fused_qkv: Linear | None = None
    """Where q, k and v are views of one matrix, that matrix."""
    head_norms: tuple[Norm, Norm] | None = None
    """Of queries and of keys, before the rotation."""
