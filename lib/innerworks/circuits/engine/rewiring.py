"""The forward pass in which every edge outside a circuit carries its value from a base run (equation 4).

A destination's input is the base run's residual plus the changes of the sources that it keeps. One base run
therefore serves every circuit, and a head or MLP whose change is zero or unread is never computed. The nodes
that are computed are called live.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from innerworks.circuits.engine.block import Place
from innerworks.circuits.engine.forward import Trace, sublayer_at
from innerworks.circuits.engine.model import Model
from innerworks.circuits.engine.scores import Circuit
from innerworks.circuits.engine.segment import Segment
from innerworks.circuits.engine.sublayer import Rerun
from innerworks.pipeline.kernels import linear


@dataclass(frozen=True)
class _Step:
    """A sublayer with live nodes."""

    place: Place
    which: Rerun
    from_block: Tensor
    """[its changed inputs, live sources that it reads in its own block] of 0 and 1."""


@dataclass(frozen=True)
class _BlockPlan:
    steps: list[_Step]
    from_earlier: Tensor
    """[all steps' changed inputs, live sources before the block]. One matrix, to read those sources once."""


def _indices(model: Model, flags: NDArray) -> Tensor:
    return torch.from_numpy(np.flatnonzero(flags)).to(model.device)


def _matrix(model: Model, flags: NDArray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(flags)).to(model.device, model.dtype)


def _plan_block(model: Model, places: list[Place], kept: NDArray, live: NDArray) -> _BlockPlan:
    earlier = int(live[: places[0].reads].sum())
    steps, from_earlier = [], []
    for place in places:
        nodes, kinds = live[place.nodes], len(place.role.inputs)
        rows = place.into(kept)[np.tile(nodes, kinds)][:, live[: place.reads]]  # live inputs x live sources
        changed = rows.any(axis=1)
        which = Rerun(_indices(model, nodes), tuple(_indices(model, x) for x in np.split(changed, kinds)))
        steps.append(_Step(place, which, _matrix(model, rows[changed, earlier:])))
        from_earlier.append(rows[changed, :earlier])
    return _BlockPlan(steps, _matrix(model, np.vstack(from_earlier)))


@dataclass(frozen=True)
class Plan:
    """A circuit as small dense matrices over its live sources. The input is always the first of those."""

    blocks: list[_BlockPlan]
    into_logits: Tensor

    @classmethod
    def of(cls, model: Model, circuit: Circuit, *, base_is_a_run: bool) -> "Plan":
        """If the base is a real run, a node that no path from `input` feeds repeats its base output."""
        graph = circuit.graph
        fed, live = graph.reach(circuit.mask)
        if base_is_a_run:
            live &= fed
        live[0] = True
        running = ([place for place in block if live[place.nodes].any()] for block in graph.blocks)
        blocks = [_plan_block(model, places, circuit.mask, live) for places in running if places]
        return cls(blocks, _matrix(model, graph.logits.into(circuit.mask)[0, live[:-1]]))


@torch.no_grad()
def run_circuit(
    model: Model, segment: Segment, embeddings: Tensor, base: Trace, plan: Plan, room: Tensor
) -> Tensor:
    """The input of the logits [N, d]. `room` [at least the live sources, N, d] receives their changes."""
    room[0] = embeddings - base.embeddings
    count = 1
    for block in plan.blocks:
        earlier = count
        # [inputs, sources] x [sources, N, d] -> [inputs, N, d]
        mixed = linear(block.from_earlier, room[:earlier].flatten(1).T).unflatten(1, room.shape[1:])
        parts = mixed.split([len(step.from_block) for step in block.steps])
        for step, shift in zip(block.steps, parts, strict=True):
            shifts, nearby = [shift], room[earlier : earlier + step.from_block.shape[1]]
            if len(nearby):
                shifts.append(torch.tensordot(step.from_block, nearby, dims=1))
            changes = room[count : count + len(step.which.nodes)]
            sublayer_at(model, step.place).rerun(segment, base[step.place], step.which, shifts, changes)
            count += len(changes)
    return base.final + torch.tensordot(plan.into_logits, room[:count], dims=1)
