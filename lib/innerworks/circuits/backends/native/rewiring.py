"""The forward pass in which every edge outside a circuit carries its value from a base run (equation 4).

A destination's input is the base run's residual plus the changes of the sources that it keeps. One base run
therefore serves every circuit, and a head or MLP whose change is zero or unread is never computed. The nodes
that are computed are called live.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from innerworks.circuits.backends.native.forward import Packed, Trace, sublayer_at, trace
from innerworks.circuits.backends.native.mixing import Mixer, mixer
from innerworks.circuits.backends.native.segment import Segment
from innerworks.circuits.backends.native.sublayer import Rerun
from innerworks.circuits.backends.native.weights import Decoder
from innerworks.circuits.graph import NodeGroup
from innerworks.circuits.scores import Circuit


@dataclass(frozen=True)
class _Step:
    """A sublayer with live nodes."""

    node_group: NodeGroup
    which: Rerun
    shift: Mixer
    """Gives how its changed inputs differ from the base run's."""


def _plan_step(model: Decoder, group: NodeGroup, kept: NDArray, live: NDArray) -> _Step:
    def indices(flags: NDArray) -> Tensor:
        return torch.from_numpy(np.flatnonzero(flags)).to(model.device)

    nodes, kinds = live[group.nodes], len(group.role.inputs)
    rows = group.into(kept)[np.tile(nodes, kinds)][:, live[: group.reads]]  # live inputs x live sources
    changed = rows.any(axis=1)
    which = Rerun(indices(nodes), tuple(map(indices, np.split(changed, kinds))))
    return _Step(group, which, mixer(rows[changed], model.device, model.dtype))


@dataclass(frozen=True)
class Plan:
    """A circuit over its live sources, which are numbered in order. The input is always the first."""

    steps: list[_Step]
    into_logits: Mixer
    sources: int

    @classmethod
    def of(cls, model: Decoder, circuit: Circuit, *, base_is_a_run: bool) -> "Plan":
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
    model: Decoder, segment: Segment, embeddings: Tensor, base: Trace, plan: Plan, room: Tensor
) -> Tensor:
    """The input of the logits [N, d]. `room` [at least the live sources, N, d] receives their changes."""
    room[0] = embeddings - base.embeddings
    count = 1
    for step in plan.steps:
        changes = room[count : count + len(step.which.nodes)]
        sublayer_at(model, step.node_group).rerun(
            segment, base[step.node_group], step.which, step.shift(room), changes
        )
        count += len(changes)
    return base.final + plan.into_logits(room)[0]


def _shapes(model: Decoder) -> list[tuple[int, int]]:
    """The nodes of each sublayer, and the size of their outputs."""
    return [(group.count, sublayer_at(model, group).size) for group in model.graph.sublayers]


def _outputs(batch: Packed, embeddings: Tensor) -> Tensor:
    """[N, features]: the embedding, and every node's output in its own space."""
    activations = trace(batch.model, batch.segment, embeddings).activations.values()
    outputs = [own.output.transpose(0, 1).flatten(1) for own in activations]
    return torch.cat([embeddings, *outputs], dim=1)


def source_outputs(batch: Packed) -> Tensor:
    """[N, features]: the mean over both prompts of the embedding and of every node's output."""
    return (_outputs(batch, batch.clean) + _outputs(batch, batch.corrupted)) / 2


def mean_trace(batch: Packed, means: Tensor) -> Trace:
    """The residual stream that the mean outputs add up to."""
    model, shapes = batch.model, _shapes(batch.model)
    sizes = [model.graph.width, *(nodes * size for nodes, size in shapes)]
    distances = [end - 1 - token for start, end in pairwise(batch.bounds) for token in range(start, end)]
    embeddings, *parts = means[torch.tensor(distances, device=model.device)].split(sizes, dim=1)
    outputs = [part.unflatten(1, shape).transpose(0, 1) for part, shape in zip(parts, shapes, strict=True)]
    return trace(model, batch.segment, embeddings, outputs)
