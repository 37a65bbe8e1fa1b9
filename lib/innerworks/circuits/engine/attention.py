"""The attention sublayer, without a copy of the residual stream for each head.

Gradients are taken at the outputs of the q, k and v projections, g [3H, N, h]. With x the (centred) residual,
r its reciprocal RMS and W a head's projection times the norm's weight, the gradient at that head's input is

    r W'g - r^2 x (g . W r x) / d.

Both terms are linear in g. So over several runs it is enough to sum r g in head space, and to keep x with the
second term's scalar per head and token. Nothing has width d per head until the scores are formed.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from innerworks.circuits.engine.segment import KeysValues, Segment
from innerworks.circuits.engine.sublayer import GradientSum, Record, Rerun, Sublayer

_CACHED_VALUES = 2**20  # on a CPU, heads are normalised a few at a time so that they stay in its cache


class Attention(Sublayer):
    """A layer's heads. The taps are q, k and v before norm and rotation, k and v repeated per query head."""

    @property
    def size(self) -> int:
        """h, the size of a head."""
        return self.model.head_size

    def run(self, segment: Segment, residual: Tensor, output: Tensor | None = None) -> Record:
        """Project and attend. It projects even for a given `output`, since `rerun` needs q, k and v."""
        model, weights = self.model, self.weights
        x = weights.attention_norm(residual).to(model.dtype)
        parts = (
            [p(x) for p in weights.qkv] if weights.fused_qkv is None else weights.fused_qkv(x).chunk(3, -1)
        )
        qkv = tuple(map(self._per_query_head, parts))
        if torch.is_grad_enabled():  # differentiation starts here: nothing needs the embeddings' gradient
            qkv = tuple(x.requires_grad_() for x in qkv)
        if output is None:
            output = self._attend(segment, qkv, torch.arange(model.heads, device=model.device))
        return Record(residual, qkv, output)

    def write(self, output: Tensor) -> Tensor:
        """One product for all heads, as the model itself does it."""
        return self.weights.out(output.transpose(0, 1).flatten(1).to(self.model.dtype))

    def expand(self, change: Tensor, out: Tensor) -> None:
        """Each head through its own columns of the output projection, whose bias cancels in a change."""
        torch.bmm(change, self.weights.out.weight.float().T.unflatten(0, (self.model.heads, -1)), out=out)

    def gradient_sum(self, stream: Tensor) -> GradientSum:
        """A sum in head space."""
        return _HeadGradients(self, stream)

    def rerun(self, segment: Segment, base: Record, which: Rerun, shift: Tensor, out: Tensor) -> None:
        """Only the changed inputs are projected again. The others keep the base run's q, k or v."""
        model, weights = self.model, self.weights
        qkv = [x[which.nodes] for x in base.taps]
        step = max(1, _CACHED_VALUES // base.residual.numel()) if out.is_cpu else model.heads
        row = 0  # of `shift`, which holds the changed q inputs, then those of k, then of v
        for x, projection, changed in zip(qkv, weights.qkv, which.changed, strict=True):
            groups = len(projection.weight) // model.head_size  # fewer than the heads for grouped k and v
            for first in range(0, len(changed), step):
                places = changed[first : first + step]
                shifted = base.residual + shift[row : row + len(places)]
                row += len(places)
                group = which.nodes[places] // (model.heads // groups)
                y = self._project(
                    shifted, projection.weight.unflatten(0, (groups, -1)).index_select(0, group)
                )
                x[places] = y if projection.bias is None else y + projection.bias.view(groups, 1, -1)[group]
        change = self._attend(segment, qkv, which.nodes) - base.output[which.nodes]
        weight = (
            weights.out.weight.unflatten(1, (model.heads, -1)).transpose(0, 1).index_select(0, which.nodes)
        )
        torch.bmm(change.to(model.dtype), weight.to(model.dtype).mT, out=out)

    def cache(self, segment: Segment, record: Record) -> KeysValues:
        """A run's keys and values, for the tokens that continue it. One copy for each group of heads."""
        _, k, v = (x[:: self.model.heads // self.model.kv_heads] for x in record.taps)
        return self._keys_values(segment, k, v)

    def _project(self, inputs: Tensor, weight: Tensor) -> Tensor:
        """Each head's own input [heads, N, d], through the norm and its own matrix [heads, h, d]."""
        norm, dtype = self.weights.attention_norm, self.model.dtype
        if dtype != torch.float32 or norm.bias is not None:
            return torch.bmm(norm(inputs).to(dtype), weight.to(dtype).mT).float()
        # The same, with the norm's two factors applied to tensors that are far smaller than the inputs.
        return torch.bmm(inputs, (weight * norm.weight).mT).mul_(norm.scale(inputs))

    def _per_query_head(self, projected: Tensor) -> Tensor:
        """[N, groups x h] -> [H, N, h]"""
        x = projected.float().unflatten(1, (-1, self.size)).transpose(0, 1)
        return x[:, None].expand(-1, self.model.heads // len(x), -1, -1).flatten(0, 1).contiguous()

    def _keys_values(self, segment: Segment, k: Tensor, v: Tensor) -> KeysValues:
        norms = self.weights.head_norms
        return segment.pad(segment.rotate(k if norms is None else norms[1](k))), segment.pad(v)

    def _attend(self, segment: Segment, qkv: Sequence[Tensor], heads: Tensor) -> Tensor:
        """The outputs [heads, N, h] of some of the heads, from their projections of that shape."""
        weights, layer = self.weights, self.place.layer
        q = qkv[0] if weights.head_norms is None else weights.head_norms[0](qkv[0])
        q = segment.pad(segment.rotate(q) * weights.scaling)
        k, v = self._keys_values(segment, qkv[1], qkv[2])
        groups = heads // (self.model.heads // self.model.kv_heads)
        if segment.own is not None:
            k, v = (torch.cat([old[groups], x], 2) for old, x in zip(segment.own[layer], (k, v), strict=True))
        scores = (q @ k.mT).add_(segment.mask)
        if segment.common is None:
            return segment.pack(scores.softmax(-1) @ v)

        # The common prefix is never copied per row: all rows' queries meet it in one product.
        common_k, common_v = (x[groups, 0] for x in segment.common[layer])
        on_common = (q.flatten(1, 2) @ common_k.mT).unflatten(1, q.shape[1:3])
        pattern = torch.cat([on_common, scores], -1).softmax(-1)
        to_common, to_row = pattern.split([common_k.shape[1], k.shape[2]], -1)
        z = torch.baddbmm((to_row @ v).flatten(1, 2), to_common.flatten(1, 2), common_v)
        return segment.pack(z.view_as(q))


class _HeadGradients(GradientSum):
    """The two terms of the formula atop this file."""

    def __init__(self, attention: Attention, stream: Tensor) -> None:
        self.model, self.weights = attention.model, attention.weights
        self.scaled = stream.new_zeros(3, self.model.heads, len(stream), self.model.head_size)
        """The sum of r g."""
        self.residuals: list[Tensor] = []
        """Per run x, [N, d]."""
        self.radial: list[Tensor] = []
        """Per run the factor of x in each head's gradient, [3H, N]."""

    def add(self, record: Record, at_taps: Sequence[Tensor]) -> None:
        model, norm = self.model, self.weights.attention_norm
        x = norm.centre(record.residual.detach())
        r = norm.scale(x)
        along = []
        for total, projection, y, g in zip(self.scaled, self.weights.qkv, record.taps, at_taps, strict=True):
            total.addcmul_(g, r)
            offset = projection.bias if norm.bias is None else projection(norm.bias.to(model.dtype))
            if offset is not None:  # W r x is the projection's output less what the biases add
                offset = offset.view(-1, 1, model.head_size)
                y = y - offset.repeat_interleave(model.heads // len(offset), dim=0)
            along.append(torch.linalg.vecdot(g, y))
        self.residuals.append(x)
        self.radial.append(torch.cat(along) * (-r.square().T / x.shape[1]))

    def expand(self, tokens: slice, out: Tensor) -> None:
        norm, size, width = self.weights.attention_norm, self.model.head_size, out.shape[-1]
        for total, projection, part in zip(self.scaled, self.weights.qkv, out.chunk(3), strict=True):
            # The heads of a group share their k and v matrices, so their tokens go through them together.
            weight = projection.weight.float().unflatten(0, (-1, size))
            grouped = total[:, tokens].reshape(len(weight), -1, size)
            torch.bmm(grouped, weight, out=part.view(len(weight), -1, width))
        out *= norm.weight
        # Per token, [3H, runs] x [runs, d] adds the second term of every run at once.
        radial = torch.stack([factors[:, tokens].T for factors in self.radial], dim=-1)
        out += torch.bmm(radial, torch.stack([x[tokens] for x in self.residuals], dim=1)).transpose(0, 1)
        if norm.bias is not None:  # LayerNorm centres its input, and so its gradient
            out -= out.mean(-1, keepdim=True)
