"""The ordinary forward pass on packed tokens, with what the edge methods need kept from each layer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from innerworks.circuits.engine.architecture import Model
from innerworks.circuits.engine.attention import KeysValues, Segment, attend, keys_values


@dataclass(frozen=True)
class LayerTrace:
    """All float32. Residual-stream tensors are [N, width]; those of heads [heads, N, head size]."""

    attention_in: Tensor
    qkv: tuple[Tensor, ...]
    """The projections' outputs, with k and v repeated per query head."""
    z: Tensor
    mlp_in: Tensor
    mlp_out: Tensor


@dataclass(frozen=True)
class Trace:
    layers: list[LayerTrace]
    final: Tensor


Replacement = Callable[[int], tuple[Tensor, Tensor]]
"""Gives a layer's z and MLP output, to be used in place of computing them."""


def embed(model: Model, segment: Segment, tokens: Tensor) -> Tensor:
    x = model.embedding[tokens].float()
    return x if model.positions is None else x + model.positions[segment.positions]


def _project(model: Model, index: int, residual: Tensor) -> list[Tensor]:
    layer = model.layers[index]
    x = layer.attention_norm(residual).to(model.dtype)
    outputs = [p(x) for p in layer.qkv] if layer.fused_qkv is None else layer.fused_qkv(x).chunk(3, -1)
    return [y.float().unflatten(1, (-1, model.head_size)).transpose(0, 1) for y in outputs]


def _per_query_head(model: Model, x: Tensor) -> Tensor:
    return x[:, None].expand(-1, model.heads // len(x), -1, -1).flatten(0, 1).contiguous()


def _layers(
    model: Model, segment: Segment, residual: Tensor, first: int = 0, replace: Replacement | None = None
) -> Iterator[tuple[LayerTrace, Tensor]]:
    heads = torch.arange(model.heads, device=model.device)
    for index in range(first, len(model.layers)):
        layer = model.layers[index]
        qkv = tuple(_per_query_head(model, x) for x in _project(model, index, residual))
        if torch.is_grad_enabled():  # differentiation starts here: nothing needs the embeddings' gradient
            qkv = tuple(x.requires_grad_() for x in qkv)
        z, mlp_out = replace(index) if replace else (attend(model, index, segment, qkv, heads), None)
        middle = residual + layer.out(z.transpose(0, 1).flatten(1).to(model.dtype))
        mlp_in = middle.view_as(middle)  # an alias, whose gradient leaves out the skip connection
        if mlp_out is None:
            mlp_out = layer.mlp(mlp_in, model.dtype)
        record = LayerTrace(residual, qkv, z, mlp_in, mlp_out)
        residual = middle + mlp_out
        yield record, residual


def trace(model: Model, segment: Segment, embeddings: Tensor, replace: Replacement | None = None) -> Trace:
    steps = list(_layers(model, segment, embeddings, replace=replace))
    return Trace([record for record, _ in steps], steps[-1][1])


def final_residual(model: Model, segment: Segment, residual: Tensor, first: int = 0) -> Tensor:
    """Run the layers from `first` on, keeping nothing."""
    for _, after in _layers(model, segment, residual, first):
        residual = after
    return residual


@torch.no_grad()
def cache(model: Model, segment: Segment, tokens: Tensor) -> list[KeysValues]:
    """Every layer's keys and values for a prefix."""
    group = model.heads // model.kv_heads
    return [
        keys_values(model, index, segment, record.qkv[1][::group], record.qkv[2][::group])
        for index, (record, _) in enumerate(_layers(model, segment, embed(model, segment, tokens)))
    ]
