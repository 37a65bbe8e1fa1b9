"""What a layer reads and writes: the one place that knows its wiring.

A model is a row of sublayers along the residual stream, between `input` and `logits`. Each has nodes (the
heads, or the one MLP), and each node reads the stream at one or more inputs and adds its output to it.
Nodes are numbered in the order in which they write, so whatever a sublayer reads is the sum of the first so
many nodes. That count is all that the graph, the forward pass, attribution and patching know of the wiring.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from innerworks.circuits import messages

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


# MERGED A Transformer's edges, numbered so that everything about them is one flat array.
#
# An edge runs from a source (the output of `input`, a head or an MLP) to a destination (a head's q, k or v
# input, an MLP's input, or `logits`). Edges are numbered by destination, then by source, both in the order that
# `block` lays out. A source has its node's number.

Indices = NDArray[np.int64]

NODE_KINDS = tuple(role.kind for role in ROLES)
DESTINATION_KINDS = tuple(kind for role in ROLES for kind in role.inputs)


@dataclass(frozen=True)
class Graph:
    """The nodes and edges of every model of this shape."""

    layers: int
    heads: int
    width: int
    parallel: bool = False
    """Whether a layer's heads and MLP run side by side, so that no edge joins them."""
    shared_norm: bool = field(default=False, compare=False, repr=False)
    """Whether a norm follows the sum of a layer's heads. It changes no edge, only which edges matter."""

    @cached_property
    def places(self) -> list[Place]:
        """The input, the sublayers, and the logits."""
        return lay_out(self.layers, self.heads, self.parallel, self.shared_norm)

    @property
    def sublayers(self) -> list[Place]:
        """The places between the input and the logits."""
        return self.places[1:-1]

    @property
    def logits(self) -> Place:
        """The last place, which reads every source."""
        return self.places[-1]

    @cached_property
    def blocks(self) -> list[list[Place]]:
        """The sublayers, layer by layer."""
        return [list(places) for _, places in groupby(self.sublayers, key=lambda place: place.layer)]

    @cached_property
    def nodes(self) -> list[str]:
        """The names of the sources, and last `logits`."""
        return [p.role.name.format(layer=p.layer, head=head) for p in self.places for head in range(p.count)]

    @property
    def sources(self) -> list[str]:
        """Names such as `input`, `a0.h1` and `m0`."""
        return self.nodes[:-1]

    @cached_property
    def head_names(self) -> list[str]:
        """Those of the nodes that are heads."""
        return [name for place in self.places if place.role.per_head for name in self.nodes[place.nodes]]

    def require_heads(self, names: list[str]) -> None:
        """Refuse a name that is no head of this graph."""
        if strangers := [name for name in names if name not in self.head_names]:
            raise messages.no_such_head(strangers[0], self.head_names[-1])

    @cached_property
    def destinations(self) -> list[str]:
        """Names such as `a0.h1<q>`, `m0` and `logits`."""
        return [
            f"{node}<{kind}>" if len(place.role.inputs) > 1 else node
            for place in self.places
            for kind in place.role.inputs
            for node in self.nodes[place.nodes]
        ]

    @property
    def edges(self) -> int:
        """How many there are."""
        return self.logits.edges.stop

    @cached_property
    def _destination_table(self) -> Indices:
        """Three rows with a column per destination: its first edge, its node and its kind."""
        columns = [
            (
                p.first_edge + (row * p.count + head) * p.reads,
                p.nodes.start + head,
                DESTINATION_KINDS.index(kind),
            )
            for p in self.places
            for row, kind in enumerate(p.role.inputs)
            for head in range(p.count)
        ]
        return np.array(columns).T.copy()

    def ends(self, edges: Indices) -> tuple[Indices, Indices]:
        """The source and the destination of each edge."""
        first_edges = self._destination_table[0]
        destinations = np.searchsorted(first_edges, edges, side="right") - 1
        return edges - first_edges[destinations], destinations

    def node_of(self, destinations: Indices) -> Indices:
        """The node whose input each destination is."""
        return self._destination_table[1][destinations]

    def kind_of(self, destinations: Indices) -> Indices:
        """Each destination's index in DESTINATION_KINDS."""
        return self._destination_table[2][destinations]

    def locate(self, nodes: Indices) -> tuple[Indices, Indices, Indices]:
        """Each node's layer, its index in NODE_KINDS, and its number within its sublayer."""
        table = [(p.layer, ROLES.index(p.role), head) for p in self.places for head in range(p.count)]
        layer, kind, head = np.array(table).T[:, nodes]
        return layer, kind, head

    def names(self, edges: Indices) -> NDArray[np.object_]:
        """Such as `a0.h1->a3.h2<k>`."""
        sources, destinations = self.ends(edges)
        arrows = np.array([f"->{name}" for name in self.destinations], dtype=object)
        return np.array(self.sources, dtype=object)[sources] + arrows[destinations]

    @cached_property
    def _numbers(self) -> tuple[dict[str, int], dict[str, int]]:
        """Of the sources and of the destinations, by name."""
        return {n: i for i, n in enumerate(self.sources)}, {n: i for i, n in enumerate(self.destinations)}

    def edges_named(self, name: str) -> Indices:
        """The edge of this name, or all the edges out of the node of this name."""
        source, arrow, destination = (part.strip() for part in str(name).partition("->"))
        sources, destinations = self._numbers
        if source not in sources:
            raise messages.no_such_source(source, self.sources)
        if arrow and destination not in destinations:
            raise messages.no_such_destination(destination, self.destinations)
        first_edges = self._destination_table[0]
        reading = np.diff(first_edges, append=self.edges) > sources[source]
        if not arrow:
            return first_edges[reading] + sources[source]
        if not reading[destinations[destination]]:
            raise messages.edge_runs_backwards(source, destination)
        return first_edges[[destinations[destination]]] + sources[source]

    def reach(self, mask: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """For each node, whether these edges lead to it from `input`, and from it to `logits`."""
        fed, read = np.zeros((2, len(self.nodes)), dtype=bool)
        fed[0] = read[-1] = True
        # [nodes, sources]: whether the source reaches any of the node's inputs.
        links = [(p, np.any(p.into(mask).reshape(-1, p.count, p.reads), axis=0)) for p in self.places[1:]]
        for place, linked in links:
            fed[place.nodes] = (linked & fed[: place.reads]).any(axis=1)
            fed[place.nodes] |= place.coupled and fed[place.nodes].any()
        for place, linked in reversed(links):
            read[place.nodes] |= place.coupled and read[place.nodes].any()
            read[: place.reads] |= linked[read[place.nodes]].any(axis=0)
        return fed, read
