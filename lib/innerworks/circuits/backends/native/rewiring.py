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

from innerworks.circuits.backends.base import Model
from innerworks.circuits.backends.native.forward import Trace, sublayer_at
from innerworks.circuits.backends.native.mixing import Mixer, mixer
from innerworks.circuits.backends.native.segment import Segment
from innerworks.circuits.backends.native.sublayer import Rerun
from innerworks.circuits.graph import Place
from innerworks.circuits.scores import Circuit


@dataclass(frozen=True)
class _Step:
    """A sublayer with live nodes."""

    place: Place
    which: Rerun
    shift: Mixer
    """Gives how its changed inputs differ from the base run's."""


def _plan_step(model: Model, place: Place, kept: NDArray, live: NDArray) -> _Step:
    def indices(flags: NDArray) -> Tensor:
        return torch.from_numpy(np.flatnonzero(flags)).to(model.device)

    nodes, kinds = live[place.nodes], len(place.role.inputs)
    rows = place.into(kept)[np.tile(nodes, kinds)][:, live[: place.reads]]  # live inputs x live sources
    changed = rows.any(axis=1)
    which = Rerun(indices(nodes), tuple(map(indices, np.split(changed, kinds))))
    return _Step(place, which, mixer(rows[changed], model.device, model.dtype))


@dataclass(frozen=True)
class Plan:
    """A circuit over its live sources, which are numbered in order. The input is always the first."""

    steps: list[_Step]
    into_logits: Mixer
    sources: int

    @classmethod
    def of(cls, model: Model, circuit: Circuit, *, base_is_a_run: bool) -> "Plan":
        """If the base is a real run, a node that no path from `input` feeds repeats its base output."""
        graph = model.graph
        fed, live = graph.reach(circuit.mask)
        if base_is_a_run:
            live &= fed
        live[0] = True
        steps = [_plan_step(model, p, circuit.mask, live) for p in graph.sublayers if live[p.nodes].any()]
        into_logits = graph.logits.into(circuit.mask)[:, live[:-1]]
        return cls(steps, mixer(into_logits, model.device, model.dtype), into_logits.shape[1])


@torch.no_grad()
def run_circuit(
    model: Model, segment: Segment, embeddings: Tensor, base: Trace, plan: Plan, room: Tensor
) -> Tensor:
    """The input of the logits [N, d]. `room` [at least the live sources, N, d] receives their changes."""
    room[0] = embeddings - base.embeddings
    count = 1
    for step in plan.steps:
        changes = room[count : count + len(step.which.nodes)]
        sublayer_at(model, step.place).rerun(segment, base[step.place], step.which, step.shift(room), changes)
        count += len(changes)
    return base.final + plan.into_logits(room)[0]
