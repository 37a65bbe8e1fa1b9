"""Attention for a batch of token runs that continue cached prefixes.

Tokens are packed into one axis N, so weight products see no padding. Only attention pads them, to B rows of
length L. Each row continues a prefix common to all rows (P tokens) and then one of its own (up to Q).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from innerworks.circuits.engine.architecture import Model

KeysValues = tuple[Tensor, Tensor]
"""[kv heads, rows, length, head size] each, after norm and rotation."""


@dataclass(frozen=True)
class Segment:
    """Where N packed tokens stand, and what they attend to."""

    rows: int
    length: int
    positions: Tensor
    """[N]"""
    slots: Tensor | None
    """[N], each token's place in rows x length; None where no row is padded."""
    mask: Tensor
    """[B, L, Q + L], added to the attention scores."""
    rotation: tuple[Tensor, Tensor] | None
    common: Sequence[KeysValues] | None
    own: Sequence[KeysValues] | None

    @classmethod
    def of(
        cls,
        model: Model,
        starts: Sequence[int],
        lengths: Sequence[int],
        common: Sequence[KeysValues] | None = None,
        own: Sequence[KeysValues] | None = None,
    ) -> "Segment":
        """Row b holds `lengths[b]` tokens from position `starts[b]`."""
        length, first = max(lengths), torch.tensor(starts)[:, None]
        steps = torch.arange(length)
        slots = torch.tensor([row * length + i for row, size in enumerate(lengths) for i in range(size)])
        positions = (first + steps).flatten()[slots].to(model.device)
        visible = (steps[None] <= steps[:, None]).expand(len(lengths), -1, -1)
        if own is not None:
            own_lengths = first - (0 if common is None else common[0][0].shape[2])
            in_prefix = torch.arange(own[0][0].shape[2]) < own_lengths
            visible = torch.cat([in_prefix[:, None].expand(-1, length, -1), visible], dim=-1)
        rotation = None
        if model.rotary is not None:
            cos, sin = model.rotary(model.final_norm.weight, positions[None])  # takes that dtype, float32
            half = model.head_size // 2
            rotation = cos[0], torch.cat([-sin[0, :, :half], sin[0, :, half:]], dim=-1)
        return cls(
            rows=len(lengths),
            length=length,
            positions=positions,
            slots=None if min(lengths) == length else slots.to(model.device),
            mask=torch.where(visible, 0.0, -torch.inf).to(model.device),
            rotation=rotation,
            common=common,
            own=own,
        )

    def pad(self, x: Tensor) -> Tensor:
        """[heads, N, size] -> [heads, B, L, size]"""
        if self.slots is not None:
            x = x.new_zeros(len(x), self.rows * self.length, x.shape[-1]).index_copy_(1, self.slots, x)
        return x.contiguous().unflatten(1, (self.rows, self.length))

    def pack(self, x: Tensor) -> Tensor:
        x = x.flatten(1, 2)
        return x if self.slots is None else x.index_select(1, self.slots)

    def rotate(self, x: Tensor) -> Tensor:
        if self.rotation is None:
            return x
        cos, signed_sin = self.rotation
        return torch.addcmul(x * cos, x.roll(x.shape[-1] // 2, dims=-1), signed_sin)


def keys_values(model: Model, index: int, segment: Segment, k: Tensor, v: Tensor) -> KeysValues:
    norms = model.layers[index].head_norms
    return segment.pad(segment.rotate(k if norms is None else norms[1](k))), segment.pad(v)


def attend(model: Model, index: int, segment: Segment, qkv: Sequence[Tensor], heads: Tensor) -> Tensor:
    """The outputs [heads, N, size] of some heads of layer `index`, from their projections of that shape."""
    layer = model.layers[index]
    q = qkv[0] if layer.head_norms is None else layer.head_norms[0](qkv[0])
    q = segment.pad(segment.rotate(q) * layer.scaling)
    k, v = keys_values(model, index, segment, qkv[1], qkv[2])
    groups = heads // (model.heads // model.kv_heads)
    if segment.own is not None:
        k, v = (torch.cat([old[groups], new], 2) for old, new in zip(segment.own[index], (k, v), strict=True))
    scores = (q @ k.mT).add_(segment.mask)
    if segment.common is None:
        return segment.pack(scores.softmax(-1) @ v)

    # The common prefix is never copied per row: all rows' queries meet it in one product.
    common_k, common_v = (x[groups, 0] for x in segment.common[index])
    on_common = (q.flatten(1, 2) @ common_k.mT).unflatten(1, q.shape[1:3])
    weights = torch.cat([on_common, scores], -1).softmax(-1)
    to_common, to_row = weights.split([common_k.shape[1], k.shape[2]], -1)
    z = torch.baddbmm((to_row @ v).flatten(1, 2), to_common.flatten(1, 2), common_v)
    return segment.pack(z.view_as(q))
