"""The attention sublayer. A head's output is kept as z [N, h], before the output projection.

Gemma normalises the sum of a layer's heads. There a head's output is its share of the result: z is divided
by the root mean square of that run's sum, and the norm's weight comes after the projection.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from innerworks.circuits.backends.native.rules import Rules
from innerworks.circuits.backends.native.segment import KeysValues, Segment
from innerworks.circuits.backends.native.sublayer import Activations, GradientSum, Rerun, Sublayer
from innerworks.circuits.backends.native.weights import Decoder, Layer, soft_cap

_CACHED_VALUES = 2**20  # on a CPU, heads are normalised a few at a time so that they stay in its cache


class Attention(Sublayer):
    """A layer's heads. The taps are q, k and v before norm and rotation, k and v repeated per query head."""

    @property
    def size(self) -> int:
        """The size h of a head's output."""
        return self.model.head_size

    @property
    def _every_head(self) -> Tensor:
        return torch.arange(self.model.heads, device=self.model.device)

    def run(self, segment: Segment, residual: Tensor, output: Tensor | None = None) -> Activations:
        """Project and attend. It projects even for a given `output`, since `rerun` needs q, k and v."""
        x = segment.rules.norm(self.weights.attention_norm, residual).to(self.model.dtype)
        qkv = tuple(map(self._per_query_head, self.weights.project(x)))
        if torch.is_grad_enabled():  # differentiation starts here: nothing needs the embeddings' gradient
            qkv = tuple(x.requires_grad_() for x in qkv)
        if output is None:
            output = self._outputs(segment, qkv, self._every_head)
        return Activations(residual, qkv, output)

    def write(self, output: Tensor) -> Tensor:
        """One product for all heads, as the model itself does it."""
        written, norm = self._summed(output), self.weights.after_attention
        return written if norm is None else written * norm.weight

    def expand(self, change: Tensor, out: Tensor) -> None:
        """Each head through its own columns of the output projection, whose bias cancels in a change."""
        torch.bmm(change, self._columns().float(), out=out)
        if self.weights.after_attention is not None:
            out *= self.weights.after_attention.weight

    def gradient_sum(self, stream: Tensor, rules: Rules) -> GradientSum:
        """Start a sum of gradients that is kept in head space."""
        return HeadGradients(self.model, self.weights, stream, rules)

    def rerun(self, segment: Segment, base: Activations, which: Rerun, shift: Tensor, out: Tensor) -> None:
        """Only the changed inputs are projected again. The others keep the base run's q, k or v."""
        model, weights = self.model, self.weights
        qkv = [x[which.nodes] for x in base.taps]
        step = max(1, _CACHED_VALUES // base.residual.numel()) if out.is_cpu else model.heads
        row = 0  # of `shift`, which holds the changed q inputs, then those of k, then of v
        for x, projection, changed in zip(qkv, weights.qkv, which.changed, strict=True):
            groups = len(projection.weight)  # fewer than the heads for grouped k and v
            for first in range(0, len(changed), step):
                some = changed[first : first + step]
                shifted = base.residual + shift[row : row + len(some)]
                row += len(some)
                group = which.nodes[some] // (model.heads // groups)
                y = self._project(shifted, projection.weight.index_select(0, group))
                x[some] = y if projection.bias is None else y + projection.bias[group, None]
        change = self._outputs(segment, qkv, which.nodes) - base.output[which.nodes]
        columns = self._columns().mT.index_select(0, which.nodes).mT
        torch.bmm(change.to(model.dtype), columns.to(model.dtype), out=out)
        if weights.after_attention is not None:
            out *= weights.after_attention.weight

    def respond(self, segment: Segment, base: Activations, shift: Tensor) -> Tensor:
        """Every head reads three streams of its own."""
        model, weights = self.model, self.weights
        inputs = weights.attention_norm(base.residual + shift).to(model.dtype).chunk(3)
        qkv = []
        for x, projection in zip(inputs, weights.qkv, strict=True):
            y = torch.bmm(x.view(len(projection.weight), -1, x.shape[-1]), projection.weight.mT).float()
            qkv.append((y if projection.bias is None else y + projection.bias[:, None]).view_as(base.output))
        change = self._outputs(segment, qkv, self._every_head) - base.output
        written = torch.bmm(change.to(model.dtype), self._columns()).float()
        return written if weights.after_attention is None else written * weights.after_attention.weight

    def cache(self, segment: Segment, activations: Activations) -> KeysValues:
        """A run's keys and values, for the tokens that continue it. One copy for each group of heads."""
        _, k, v = (x[:: self.model.heads // self.model.kv_heads] for x in activations.taps)
        return self._ready(segment, k, 1), segment.pad(v)

    def pattern(self, segment: Segment, activations: Activations) -> Tensor:
        """The attention weights [H, B, queries, keys], for a segment that continues no prefix."""
        q, k = (self._ready(segment, activations.taps[part], part) for part in (0, 1))
        return self._masked(segment, q @ k.mT, segment.masks[self.weights.window].row).softmax(-1)

    def _columns(self) -> Tensor:
        """The output projection head by head, [H, h, d]."""
        return self.weights.out.weight.T.unflatten(0, (self.model.heads, -1))

    def _summed(self, z: Tensor) -> Tensor:
        return self.weights.out(z.transpose(0, 1).flatten(1).to(self.model.dtype))

    def _project(self, inputs: Tensor, weight: Tensor) -> Tensor:
        """Each head's own input [heads, N, d], through the norm and its own matrix [heads, h, d]."""
        norm, dtype = self.weights.attention_norm, self.model.dtype
        if dtype != torch.float32 or norm.bias is not None:
            return torch.bmm(norm(inputs).to(dtype), weight.to(dtype).mT).float()
        # The same, with the norm's two factors applied to tensors that are far smaller than the inputs.
        return torch.bmm(inputs, (weight * norm.weight).mT).mul_(norm.scale(inputs))

    def _per_query_head(self, projected: Tensor) -> Tensor:
        """[N, groups, h] -> [H, N, h]"""
        x = projected.float().transpose(0, 1)
        return x[:, None].expand(-1, self.model.heads // len(x), -1, -1).flatten(0, 1).contiguous()

    def _ready(self, segment: Segment, x: Tensor, part: int) -> Tensor:
        """Queries (part 0) or keys (1) after their norm and rotation, padded. Queries carry the scaling."""
        weights = self.weights
        x = x if weights.head_norms is None else segment.rules.norm(weights.head_norms[part], x)
        x = segment.rotate(x, weights.rotary_kind)
        return segment.pad(x if part else x * weights.scaling)

    def _masked(self, segment: Segment, scores: Tensor, mask: Tensor | None) -> Tensor:
        if self.weights.attention_cap is not None:
            scores = segment.rules.activation(partial(soft_cap, cap=self.weights.attention_cap), scores)
        return scores if mask is None else scores.add_(mask)

    def _outputs(self, segment: Segment, qkv: Sequence[Tensor], heads: Tensor) -> Tensor:
        """[heads, N, h]. Where a norm follows, these must be all the heads."""
        z, norm = self._attend(segment, qkv, heads), self.weights.after_attention
        if norm is None:
            return z
        return z * norm.scale(self._summed(z if segment.rules.through_divisors else z.detach()).float())

    def _attend(self, segment: Segment, qkv: Sequence[Tensor], heads: Tensor) -> Tensor:
        """z of these heads, from their q, k and v."""
        layer, rules, masks = self.node_group.layer, segment.rules, segment.masks[self.weights.window]
        q, k, v = self._ready(segment, qkv[0], 0), self._ready(segment, qkv[1], 1), segment.pad(qkv[2])
        groups = heads // (self.model.heads // self.model.kv_heads)
        if segment.own is not None:
            k, v = (torch.cat([old[groups], x], 2) for old, x in zip(segment.own[layer], (k, v), strict=True))
        scores = self._masked(segment, rules.matmul(q, k.mT), masks.row)
        if segment.common is None:
            return segment.pack(rules.matmul(scores.softmax(-1), v))

        # The common prefix is never copied per row: all rows' queries meet it in one product.
        # It is the same in every run, so these products are linear and need no rule.
        common_k, common_v = (x[groups, 0] for x in segment.common[layer])
        on_common = (q.flatten(1, 2) @ common_k.mT).unflatten(1, q.shape[1:3])
        pattern = torch.cat([self._masked(segment, on_common, masks.common), scores], -1).softmax(-1)
        to_common, to_row = pattern.split([common_k.shape[1], k.shape[2]], -1)
        z = torch.baddbmm(rules.matmul(to_row, v).flatten(1, 2), to_common.flatten(1, 2), common_v)
        return segment.pack(z.view_as(q))


class HeadGradients(GradientSum):
    """The gradients at the heads' inputs, without a copy of the residual stream for each head.

    Gradients are taken at the outputs of the q, k and v projections, g [3H, N, h]. Let x be the (centred)
    residual, r its reciprocal RMS, and W a head's projection times the norm's weight. Then the gradient at
    that head's input is

        r W'g - r^2 x (g . W r x) / d.

    Both terms are linear in g. So over several runs it is enough to sum r g in head space, and to keep x with
    the second term's scalar per head and token. Nothing has width d per head until the scores are formed. The
    second term comes from the norm's divisor, and is left out under rules that take that for a constant.
    """

    def __init__(self, model: Decoder, weights: Layer, stream: Tensor, rules: Rules) -> None:
        self.model, self.weights, self.through_divisor = model, weights, rules.through_divisors
        self.scaled = stream.new_zeros(3, model.heads, len(stream), model.head_size)
        """The sum of r g."""
        self.residuals: list[Tensor] = []
        """Per run x, [N, d]."""
        self.radial: list[Tensor] = []
        """Per run the factor of x in each head's gradient, [3H, N]."""

    def add(self, activations: Activations, at_taps: Sequence[Tensor]) -> None:
        """Add r g, and keep what the second term needs."""
        model, norm = self.model, self.weights.attention_norm
        x = norm.centre(activations.residual.detach())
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
        for offset, y, g in zip(offsets, activations.taps, at_taps, strict=True):
            if offset is not None:
                y = y - offset[:, None].repeat_interleave(model.heads // len(offset), dim=0)
            along.append(torch.linalg.vecdot(g, y))
        self.residuals.append(x)
        self.radial.append(torch.cat(along) * (-r.square().T / x.shape[1]))

    def expand(self, tokens: slice, out: Tensor) -> None:
        """Apply the formula above to these tokens, summed over the runs."""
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
