"""Where the tokens of a batch stand: runs of tokens that continue cached prefixes.

Tokens are packed into one axis N, so weight products see no padding. Only attention pads them, to B rows of
length L. Each row continues a prefix common to all rows (P tokens) and then one of its own (up to Q).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from innerworks.circuits.engine.model import Model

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
    read: Tensor | None = None
    """The only tokens at which the stream after the last layer has to be right; None for all."""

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
        # Causal within a row. Its padding comes last, so no real token sees any.
        visible = (steps[None] <= steps[:, None]).expand(len(lengths), -1, -1)
        if own is not None:
            own_lengths = first - (0 if common is None else common[0][0].shape[2])
            in_prefix = torch.arange(own[0][0].shape[2]) < own_lengths
            visible = torch.cat([in_prefix[:, None].expand(-1, length, -1), visible], dim=-1)
        rotation = None
        if model.rotary is not None:
            cos, sin = model.rotary(model.final_norm.weight, positions[None])  # takes that dtype, float32
            half = model.head_size // 2
            # RoPE negates one half of x before swapping the halves. Here the sines carry that sign.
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
        """[heads, B, L, size] -> [heads, N, size]"""
        x = x.flatten(1, 2)
        return x if self.slots is None else x.index_select(1, self.slots)

    def rotate(self, x: Tensor) -> Tensor:
        """Rotary position embedding of queries or keys [heads, N, size], if the model has it."""
        if self.rotation is None:
            return x
        cos, signed_sin = self.rotation
        return torch.addcmul(x * cos, x.roll(x.shape[-1] // 2, dims=-1), signed_sin)
