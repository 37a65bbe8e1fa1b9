"""A Transformer's edges, numbered so that everything about them is one flat array.

Sources are `input`, then each layer's heads and its MLP. Destinations are each layer's q, k and v inputs (all
heads of q, then of k, then of v) and its MLP's input, then `logits`. A destination reads the sources before
it, which are a prefix of that order. Edges are numbered by destination, then by source.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

SOURCE_KINDS = ("input", "head", "mlp")
DESTINATION_KINDS = ("q", "k", "v", "mlp", "logits")


@dataclass(frozen=True)
class Graph:
    layers: int
    heads: int
    width: int

    @cached_property
    def sources(self) -> list[str]:
        names = ["input"]
        for layer in range(self.layers):
            names += [*(f"a{layer}.h{head}" for head in range(self.heads)), f"m{layer}"]
        return names

    @cached_property
    def destinations(self) -> list[str]:
        names = []
        for layer in range(self.layers):
            names += [f"a{layer}.h{head}<{kind}>" for kind in "qkv" for head in range(self.heads)]
            names.append(f"m{layer}")
        return [*names, "logits"]

    def sources_before(self, layer: int) -> int:
        """How many sources a layer's heads read. It is also the number of the layer's first head."""
        return 1 + layer * (self.heads + 1)

    @cached_property
    def offsets(self) -> Indices:
        """The number of each destination's first edge, and last the number of edges."""
        counts = []
        for layer in range(self.layers):
            before = self.sources_before(layer)
            counts += [before] * (3 * self.heads) + [before + self.heads]
        return np.cumsum([0, *counts, self.sources_before(self.layers)])

    @property
    def edges(self) -> int:
        return int(self.offsets[-1])

    def split(self, values: NDArray, layer: int) -> tuple[NDArray, NDArray]:
        """Views of a per-edge array: into a layer's heads [3 heads, sources], and into its MLP [sources]."""
        first = layer * (3 * self.heads + 1)
        start, middle, end = self.offsets[[first, first + 3 * self.heads, first + 3 * self.heads + 1]]
        return values[start:middle].reshape(3 * self.heads, -1), values[middle:end]

    def into_logits(self, values: NDArray) -> NDArray:
        return values[self.offsets[-2] :]

    def ends(self, edges: Indices) -> tuple[Indices, Indices]:
        """The source and the destination of each edge."""
        destinations = np.searchsorted(self.offsets, edges, side="right") - 1
        return edges - self.offsets[destinations], destinations

    def names(self, edges: Indices) -> NDArray[np.object_]:
        sources, destinations = self.ends(edges)
        arrows = np.array([f"->{name}" for name in self.destinations], dtype=object)
        return np.array(self.sources, dtype=object)[sources] + arrows[destinations]

    def locate_sources(self, sources: Indices) -> tuple[Indices, Indices, Indices]:
        """Layer (-1 for the input), index into SOURCE_KINDS, and head (`heads` for all that is no head)."""
        layer, head = np.divmod(sources - 1, self.heads + 1)
        return layer, np.where(layer < 0, 0, np.where(head < self.heads, 1, 2)), head

    def locate_destinations(self, destinations: Indices) -> tuple[Indices, Indices, Indices]:
        """Layer (`layers` for the logits), index into DESTINATION_KINDS, and head as for sources."""
        layer, slot = np.divmod(destinations, 3 * self.heads + 1)
        kind, head = np.divmod(slot, self.heads)
        kind = np.where(layer == self.layers, 4, kind)
        return layer, kind, np.where(kind < 3, head, self.heads)

    def node_of(self, destinations: Indices) -> Indices:
        """The source that each destination feeds; one past the last source for the logits."""
        layer, kind, head = self.locate_destinations(destinations)
        return 1 + layer * (self.heads + 1) + np.where(kind == 4, 0, head)

    def reach(self, mask: NDArray[np.bool_]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """For each source, whether these edges lead to it from `input`, and from it to `logits`."""
        fed = np.zeros(self.sources_before(self.layers), dtype=bool)
        fed[0] = True
        read = self.into_logits(mask).copy()
        for layer in range(self.layers):
            into_heads, into_mlp = self.split(mask, layer)
            first, mlp = into_heads.shape[1], len(into_mlp)
            fed[first:mlp] = (into_heads & fed[:first]).reshape(3, self.heads, -1).any(axis=(0, 2))
            fed[mlp] = (into_mlp & fed[:mlp]).any()
        for layer in reversed(range(self.layers)):
            into_heads, into_mlp = self.split(mask, layer)
            first, mlp = into_heads.shape[1], len(into_mlp)
            read[:mlp] |= into_mlp & read[mlp]
            read[:first] |= into_heads[np.tile(read[first:mlp], 3)].any(axis=0)
        return fed, read
