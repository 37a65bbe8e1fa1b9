"""What a layer reads and writes: the one place that knows its wiring.

A model is a row of sublayers along the residual stream, between `input` and `logits`. Each has nodes (the
heads, or the one MLP), and each node reads the stream at one or more inputs and adds its output to it.
Nodes are numbered in the order in which they write, so whatever a sublayer reads is the sum of the first so
many nodes. That count is all that the graph, the forward pass, attribution and patching know of the wiring.
"""

from dataclasses import dataclass
from typing import TypeVar

from numpy.typing import NDArray
from torch import Tensor

PerEdge = TypeVar("PerEdge", NDArray, Tensor)


@dataclass(frozen=True)
class Role:
    """A kind of node."""

    kind: str
    name: str
    """A template for a node's name."""
    inputs: tuple[str, ...]
    per_head: bool = False


INPUT = Role("input", "input", inputs=())
ATTENTION = Role("head", "a{layer}.h{head}", inputs=("q", "k", "v"), per_head=True)
MLP = Role("mlp", "m{layer}", inputs=("mlp",))
LOGITS = Role("logits", "logits", inputs=("logits",))
ROLES = (INPUT, ATTENTION, MLP, LOGITS)

WIRING: tuple[tuple[Role, ...], ...] = ((ATTENTION,), (MLP,))
"""A block, step by step. The sublayers of a step all read what the steps before it left."""
SIDE_BY_SIDE = ((ATTENTION, MLP),)
"""GPT-NeoX's block."""


@dataclass(frozen=True)
class Place:
    """Where a sublayer, the input or the logits stand in the graph."""

    role: Role
    layer: int
    """-1 for the input, and one past the last for the logits."""
    nodes: slice
    """The numbers of its nodes."""
    reads: int
    """It reads the nodes numbered below this."""
    first_edge: int
    coupled: bool = False
    """Whether its nodes' outputs share a divisor, so that a change in one changes all."""

    @property
    def count(self) -> int:
        """Of its nodes."""
        return self.nodes.stop - self.nodes.start

    @property
    def destinations(self) -> int:
        """How many inputs its nodes have. They are ordered by input, then by node: every q, every k, ..."""
        return len(self.role.inputs) * self.count

    @property
    def edges(self) -> slice:
        """The numbers of the edges into it."""
        return slice(self.first_edge, self.first_edge + self.destinations * self.reads)

    def into(self, values: PerEdge) -> PerEdge:
        """A view of a per-edge array at the edges into this place: [destinations, nodes that it reads]."""
        return values[self.edges].reshape(self.destinations, self.reads)


def lay_out(layers: int, heads: int, parallel: bool = False, shared_norm: bool = False) -> list[Place]:
    """The input, every block's sublayers, and the logits."""
    steps = [(layer, roles) for layer in range(layers) for roles in (SIDE_BY_SIDE if parallel else WIRING)]
    places = [Place(INPUT, -1, slice(0, 1), reads=0, first_edge=0)]
    for layer, roles in [*steps, (layers, (LOGITS,))]:
        written = places[-1].nodes.stop
        for role in roles:
            last = places[-1]
            nodes = slice(last.nodes.stop, last.nodes.stop + (heads if role.per_head else 1))
            places.append(Place(role, layer, nodes, written, last.edges.stop, shared_norm and role.per_head))
    return places
