"""A Transformer's edges, numbered so that everything about them is one flat array.

An edge runs from a source (the output of `input`, a head or an MLP) to a destination (a head's q, k or v
input, an MLP's input, or `logits`). Edges are numbered by destination, then by source, both in the order that
`block` lays out. A source has its node's number.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from innerworks.circuits import messages
from innerworks.circuits.engine.block import ROLES, Place, lay_out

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
