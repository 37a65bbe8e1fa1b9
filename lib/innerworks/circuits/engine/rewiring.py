"""The forward pass in which every edge outside a circuit carries its value from a base run (equation 4).

A destination's input is the base run's residual plus the changes of the sources that it keeps. One base run
therefore serves every circuit, and a head or MLP whose change is zero or unread is never computed.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from innerworks.circuits.engine.architecture import Model
from innerworks.circuits.engine.attention import Segment, attend
from innerworks.circuits.engine.forward import LayerTrace, Trace
from innerworks.circuits.scores import Circuit
from innerworks.pipeline.kernels import linear

_CACHED_VALUES = 2**19  # on a CPU, heads are normalised a few at a time so that they stay in its cache


@dataclass(frozen=True)
class Reads:
    """The heads of a layer that run, and which of their inputs differ from the base run's."""

    heads: Tensor
    changed: tuple[Tensor, ...]
    """For q, k and v: places in `heads`."""


@dataclass(frozen=True)
class _LayerPlan:
    reads: Reads
    kept: Tensor
    """[changed inputs + 1, earlier live sources] of 0 and 1. The last row is the MLP's."""
    mlp_heads: Tensor | None
    """The same for the MLP and this layer's live heads; None if the MLP does not run."""


@dataclass(frozen=True)
class Plan:
    """A circuit as small dense matrices over its live sources. The input is always the first of those."""

    layers: list[_LayerPlan]
    into_logits: Tensor

    @classmethod
    def of(cls, model: Model, circuit: Circuit, *, base_is_a_run: bool) -> "Plan":
        """If the base is a real run, a node that no path from `input` feeds repeats its base output."""
        graph = circuit.graph
        fed, live = graph.reach(circuit.mask)
        if base_is_a_run:
            live &= fed
        live[0] = True

        def indices(flags: np.ndarray) -> Tensor:
            return torch.from_numpy(np.flatnonzero(flags)).to(model.device)

        def matrix(flags: np.ndarray) -> Tensor:
            return torch.from_numpy(np.ascontiguousarray(flags)).to(model.device, model.dtype)

        layers = []
        for index in range(graph.layers):
            into_heads, into_mlp = graph.split(circuit.mask, index)
            first, mlp = into_heads.shape[1], len(into_mlp)
            earlier, heads = live[:first], live[first:mlp]
            rows = into_heads[np.tile(heads, 3)][:, earlier]
            changed = rows.any(axis=1)
            layers.append(
                _LayerPlan(
                    Reads(indices(heads), tuple(indices(part) for part in np.split(changed, 3))),
                    matrix(np.vstack([rows[changed], into_mlp[:first][earlier]])),
                    matrix(into_mlp[first:][heads]) if live[mlp] else None,
                )
            )
        return cls(layers, matrix(graph.into_logits(circuit.mask)[live]))


def head_changes(
    model: Model, index: int, segment: Segment, base: LayerTrace, reads: Reads, shifts: Tensor, out: Tensor
) -> None:
    """Fill `out` [heads, N, d] with how heads' outputs change when `shifts` are added to their inputs."""
    layer = model.layers[index]
    qkv = [x[reads.heads] for x in base.qkv]
    parts = shifts.split([len(places) for places in reads.changed])
    step = max(1, _CACHED_VALUES // base.attention_in.numel()) if shifts.is_cpu else model.heads
    for x, projection, changed, part in zip(qkv, layer.qkv, reads.changed, parts, strict=True):
        groups = len(projection.weight) // model.head_size
        for first in range(0, len(changed), step):
            places = changed[first : first + step]
            rows = reads.heads[places] // (model.heads // groups)
            inputs = layer.attention_norm(base.attention_in + part[first : first + step]).to(model.dtype)
            weight = projection.weight.unflatten(0, (groups, -1))[rows].to(model.dtype)
            y = torch.bmm(inputs, weight.mT).float()
            x[places] = y if projection.bias is None else y + projection.bias.view(groups, 1, -1)[rows]
    z_change = attend(model, index, segment, qkv, reads.heads) - base.z[reads.heads]
    weight = layer.out.weight.unflatten(1, (model.heads, -1)).transpose(0, 1).index_select(0, reads.heads)
    torch.bmm(z_change.to(model.dtype), weight.to(model.dtype).mT, out=out)


def _mix(kept: Tensor, changes: Tensor) -> Tensor:
    """[rows, sources] x [sources, N, d] -> [rows, N, d]"""
    return linear(kept, changes.flatten(1).T).unflatten(1, changes.shape[1:])


@torch.no_grad()
def run_circuit(
    model: Model, segment: Segment, embeddings: Tensor, base: Trace, plan: Plan, room: Tensor
) -> Tensor:
    """The input of the logits [N, d]. `room` [at least the live sources, N, d] is memory to work in."""
    room[0] = embeddings - base.layers[0].attention_in
    count = 1
    for index, (record, step) in enumerate(zip(base.layers, plan.layers, strict=True)):
        heads = room[count : count + len(step.reads.heads)]
        if not len(heads) and step.mlp_heads is None:
            continue
        shifts = _mix(step.kept, room[:count])
        if len(heads):
            head_changes(model, index, segment, record, step.reads, shifts[:-1], heads)
            count += len(heads)
        if step.mlp_heads is not None:
            residual = record.mlp_in + shifts[-1] + torch.tensordot(step.mlp_heads, heads, dims=1)
            room[count] = model.layers[index].mlp(residual, model.dtype) - record.mlp_out
            count += 1
    return base.final + torch.tensordot(plan.into_logits, room[:count], dims=1)
