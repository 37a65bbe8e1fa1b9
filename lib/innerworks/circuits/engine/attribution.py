"""EAP-IG without per-head copies of the residual stream.

An edge's score is (clean - corrupted output of its source) . (mean gradient at its destination's input),
summed over positions. For N tokens, H heads of size h, width d and T steps:

1. Run the ordinary forward pass at each point between the corrupted and the clean embeddings. The two ends
   give each source's change, kept in head space [H, N, h].
2. Take gradients g at the outputs of the q, k and v projections [3H, N, h] and at each MLP's input [N, d].
3. With x the (centred) residual, r its reciprocal RMS and W a head's projection times the norm's weight,
   that head's input gradient is r W'g - r^2 x (g . W r x) / d. Sum r g over the steps in head space, and
   keep the second term's scalar per head, token and step.
4. Scores are linear in the gradient. So only after the last step, and a few tokens at a time, expand sources
   and destinations to width d, and fill each layer's scores with one float32 product.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

import torch
from torch import Tensor

from innerworks.circuits.engine.architecture import Layer, Model
from innerworks.circuits.engine.batch import Batch, Batcher
from innerworks.circuits.engine.forward import LayerTrace, trace
from innerworks.circuits.engine.memory import SCORE_CHUNK, halving, plan_batches
from innerworks.circuits.pairs import AlignedPair, Pair
from innerworks.circuits.scores import Scores
from innerworks.pipeline import workers
from innerworks.pipeline.errors import InputError
from innerworks.pipeline.kernels import linear
from innerworks.pipeline.progress import progress
from innerworks.pipeline.resume import Checkpoint

Method = Literal["eap-ig", "eap"]


@dataclass
class _LayerSums:
    """What one layer contributes, summed over the steps."""

    z_change: Tensor
    mlp_change: Tensor
    head_gradients: Tensor
    """Sum of r g, [3, H, N, h]."""
    mlp_gradient: Tensor
    residuals: list[Tensor] = field(default_factory=list)
    """Per step x, [N, d]."""
    radial: list[Tensor] = field(default_factory=list)
    """Per step the factor of x in each head's gradient, [3H, N]."""

    @classmethod
    def zeros(cls, model: Model, stream: Tensor) -> "_LayerSums":
        heads = (model.heads, len(stream), model.head_size)
        zeros = stream.new_zeros
        return cls(zeros(heads), zeros(stream.shape), zeros(3, *heads), zeros(stream.shape))

    def add_gradients(self, model: Model, layer: Layer, record: LayerTrace, grads: Sequence[Tensor]) -> None:
        norm = layer.attention_norm
        x = norm.centre(record.attention_in.detach())
        r = norm.scale(x)
        along = []
        for kind, projection in enumerate(layer.qkv):
            self.head_gradients[kind].addcmul_(grads[kind], r)
            y = record.qkv[kind]
            offset = projection.bias if norm.bias is None else projection(norm.bias.to(model.dtype))
            if offset is not None:  # W r x is the projection's output less what the biases add
                offset = offset.view(-1, 1, model.head_size)
                y = y - offset.repeat_interleave(model.heads // len(offset), dim=0)
            along.append(torch.linalg.vecdot(grads[kind], y))
        self.residuals.append(x)
        self.radial.append(torch.cat(along) * (-r.square().T / x.shape[1]))
        self.mlp_gradient += grads[3]


def _add_point(
    batch: Batch, point: float, differentiate: bool, sums: list[_LayerSums], final: Tensor
) -> None:
    """Steps 1 to 3 at corrupted + point (clean - corrupted)."""
    model = batch.model
    with torch.set_grad_enabled(differentiate):
        run = trace(model, batch.segment, torch.lerp(batch.corrupted, batch.clean, point))
        if differentiate:
            inputs = [x for record in run.layers for x in (*record.qkv, record.mlp_in)]
            grads = torch.autograd.grad(batch.metric(run.final).sum(), [*inputs, run.final])
    if differentiate:
        final += grads[-1]
    for index, (layer, record, total) in enumerate(zip(model.layers, run.layers, sums, strict=True)):
        if differentiate:
            total.add_gradients(model, layer, record, grads[4 * index : 4 * index + 4])
        if point in (0, 1):
            total.z_change.add_(record.z, alpha=2 * point - 1)
            total.mlp_change.add_(record.mlp_out, alpha=2 * point - 1)


def _destinations(model: Model, layer: Layer, total: _LayerSums, tokens: slice, out: Tensor) -> None:
    """Fill `out` [3H + 1, n, d] with the gradients at a layer's q, k, v and MLP inputs."""
    heads, width = out[:-1], out.shape[-1]
    for kind, projection in enumerate(layer.qkv):
        weight = projection.weight.float().unflatten(0, (-1, model.head_size))
        grads = total.head_gradients[kind, :, tokens].reshape(len(weight), -1, model.head_size)
        torch.bmm(grads, weight, out=heads.chunk(3)[kind].view(len(weight), -1, width))
    heads *= layer.attention_norm.weight
    radial = torch.stack([factors[:, tokens].T for factors in total.radial], dim=-1)
    heads += torch.bmm(radial, torch.stack([x[tokens] for x in total.residuals], dim=1)).transpose(0, 1)
    if layer.attention_norm.bias is not None:
        heads -= heads.mean(-1, keepdim=True)
    out[-1] = total.mlp_gradient[tokens]


def _contract(batch: Batch, sums: list[_LayerSums], final: Tensor, tokens: slice, room: Tensor) -> Tensor:
    """Step 4: every edge's score, summed over some tokens. `room` is memory to work in."""
    model, graph = batch.model, batch.model.graph
    rows = room[: len(room) // SCORE_CHUNK * (tokens.stop - tokens.start)].view(-1, *final[tokens].shape)
    destinations, sources = rows[: 3 * model.heads + 1], rows[3 * model.heads + 1 :]
    sources[0] = batch.clean[tokens] - batch.corrupted[tokens]
    blocks = []
    for index, (layer, total) in enumerate(zip(model.layers, sums, strict=True)):
        first = graph.sources_before(index)
        mlp = first + model.heads
        out_weight = layer.out.weight.float().T.unflatten(0, (model.heads, -1))
        torch.bmm(total.z_change[:, tokens], out_weight, out=sources[first:mlp])
        sources[mlp] = total.mlp_change[tokens]
        _destinations(model, layer, total, tokens, destinations)
        block = linear(sources[:mlp].flatten(1), destinations.flatten(1)).T
        blocks += [block[:-1, :first].flatten(), block[-1]]
    return torch.cat([*blocks, sources.flatten(1) @ final[tokens].flatten()])


@torch.no_grad()
def score_batch(batch: Batch, points: Sequence[float], fold_of: Sequence[int], folds: int) -> Tensor:
    """[folds, edges]: scores summed over the batch's pairs, of which pair b counts in `fold_of[b]`."""
    model, graph = batch.model, batch.model.graph
    sums = [_LayerSums.zeros(model, batch.clean) for _ in model.layers]
    final = torch.zeros_like(batch.clean)
    for point in sorted({0.0, *points, 1.0}):
        _add_point(batch, point, point in points, sums, final)

    scores = final.new_zeros(folds, graph.edges)
    room = final.new_empty((3 * model.heads + 1 + len(graph.sources)) * SCORE_CHUNK * graph.width)
    for fold, members in groupby(range(len(fold_of)), key=fold_of.__getitem__):
        pairs = list(members)
        start, stop = batch.bounds[pairs[0]], batch.bounds[pairs[-1] + 1]
        for begin in range(start, stop, SCORE_CHUNK):
            scores[fold] += _contract(batch, sums, final, slice(begin, min(begin + SCORE_CHUNK, stop)), room)
    return scores / len(points)


def attribute(
    model: Model,
    pairs: Sequence[Pair | AlignedPair],
    steps: int = 5,
    *,
    method: Method = "eap-ig",
    folds: int = 1,
    batch_size: int | None = None,
    checkpoint: Checkpoint | None = None,
) -> Scores:
    """Score every edge (equation 2). Under torch.distributed the workers share the pairs.

    Args:
        steps: Gradients are taken at k / steps of the way from the corrupted to the clean embeddings,
            for k from 0 to steps - 1.
        method: "eap" takes a single gradient, on the clean run, and ignores `steps`.
        folds: Keep this many partial sums, for `Scores.of_folds`.
        batch_size: Pairs per batch; by default from a memory estimate. Scores do not depend on it.
    """
    if steps < 1 or folds < 1:
        raise InputError(f"steps and folds must be at least 1, not {steps} and {folds}.")
    if method not in ("eap-ig", "eap"):
        raise InputError(f"The method is 'eap-ig' or 'eap', not {method!r}.")
    points = [k / steps for k in range(steps)] if method == "eap-ig" else [1.0]
    aligned = model.align(pairs)
    folds = min(folds, len(aligned))
    batcher = Batcher(model, aligned)
    batches = plan_batches(model, aligned, batcher.shared, len(points), batch_size)

    def score(indices: list[int]) -> Tensor:
        indices = sorted(indices, key=lambda index: index % folds)
        return score_batch(batcher(indices), points, [index % folds for index in indices], folds).cpu()

    checkpoint = (checkpoint or Checkpoint()).child(f"worker-{workers.rank()}")
    state, meta = checkpoint.load() or ({}, {})
    done = meta["done"] if meta.get("batches") == batches else 0
    sums = state["sums"] if done else torch.zeros(folds, model.graph.edges)
    for number in progress(range(done, len(batches)), "attribution", total=len(batches), initial=done):
        with torch.inference_mode(False):
            sums = sum(halving(score, batches[number]), start=sums)
        if checkpoint.due() or number + 1 == len(batches):
            checkpoint.save({"sums": sums}, {"done": number + 1, "batches": batches})
    if not workers.sum_across(sums).isfinite().all():
        raise InputError(f"The model {model.name} gave scores that are not finite. Try float32.")
    counts = tuple(len(range(fold, len(aligned), folds)) for fold in range(folds))
    return Scores(model.graph, sums.numpy(), counts)
