"""Edge scores, the circuits selected from them, and their overlap."""

import hashlib
import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from innerworks.circuits import messages
from innerworks.circuits.graph import Graph, Indices
from innerworks.core.files import reading
from innerworks.core.tensors import load_tensors, save_tensors

if TYPE_CHECKING:
    from innerworks.circuits.backends.base import Model


@dataclass(frozen=True)
class ModelId:
    """Which model some scores or a circuit came from."""

    name: str
    weights: str
    """A hash of their values."""
    dtype: str
    first_token: str
    """What went before every prompt; empty for nothing."""


def _origin(found: "Circuit | Scores") -> dict[str, Any]:
    """What a file records of where its edges came from."""
    model = found.model and asdict(found.model)
    return {"graph": asdict(found.graph), "metric": found.metric, "method": found.method, "model": model}


def _read_origin(meta: dict[str, Any]) -> dict[str, Any]:
    model = meta["model"] and ModelId(**meta["model"])
    return {"metric": meta["metric"], "method": meta["method"], "model": model}


@dataclass(frozen=True, eq=False)
class Circuit:
    """A set of edges, as one flag per edge of the graph."""

    graph: Graph
    mask: NDArray[np.bool_]
    metric: str | None = None
    """This and the next two are those of the scores that it was selected from, if it was."""
    method: str | None = None
    model: ModelId | None = None

    @classmethod
    def from_edges(cls, graph: Graph, edges: Indices) -> "Circuit":
        """The circuit of the edges with these numbers."""
        mask = np.zeros(graph.edges, dtype=bool)
        mask[edges] = True
        return cls(graph, mask)

    @classmethod
    def named(cls, graph: Graph, names: str | Iterable[str]) -> "Circuit":
        """The circuit of edges such as `a9.h9->logits`, and of all the edges out of nodes such as `a8.h6`."""
        edges = map(graph.edges_named, [names] if isinstance(names, str) else names)
        return cls.from_edges(graph, np.concatenate([np.zeros(0, dtype=np.int64), *edges]))

    def __invert__(self) -> "Circuit":
        """All other edges. Its faithfulness is that of the model with this circuit knocked out."""
        return replace(self, mask=~self.mask)

    def _with(self, other: "Circuit", combine: Callable[[NDArray, NDArray], NDArray]) -> "Circuit":
        """The result keeps each fact of their origin on which the two do not disagree."""
        require_circuit(other)
        require_same_graph(self.graph, other.graph)
        expect_same_model(self.model, other.model)
        known = {
            key: {getattr(self, key), getattr(other, key)} - {None} for key in ("metric", "method", "model")
        }
        origin = {key: values.pop() for key, values in known.items() if len(values) == 1}
        return Circuit(self.graph, combine(self.mask, other.mask), **origin)

    def __and__(self, other: "Circuit") -> "Circuit":
        return self._with(other, np.logical_and)

    def __or__(self, other: "Circuit") -> "Circuit":
        return self._with(other, np.logical_or)

    def __sub__(self, other: "Circuit") -> "Circuit":
        return self._with(other, lambda mine, theirs: mine & ~theirs)

    def __len__(self) -> int:
        return int(np.count_nonzero(self.mask))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Circuit) and self.graph == other.graph and np.array_equal(self.mask, other.mask)
        )

    def __repr__(self) -> str:
        return f"Circuit({len(self)} of {self.graph.edges} edges)"

    @property
    def edges(self) -> Indices:
        """The numbers of its edges, ascending."""
        return np.flatnonzero(self.mask)

    @property
    def digest(self) -> str:
        """A hash of its edges."""
        return hashlib.sha256(np.packbits(self.mask).tobytes()).hexdigest()

    def to_frame(self) -> pd.DataFrame:
        """A row for each of its edges, with the name under `edge`."""
        return pd.DataFrame({"edge": self.graph.names(self.edges)})

    def prune(self) -> "Circuit":
        """Keep only edges on a path from `input` to `logits`. Under corrupted ablation no other matters."""
        fed, read = self.graph.reach(self.mask)
        sources, destinations = self.graph.ends(self.edges)
        useful = fed[sources] & read[self.graph.node_of(destinations)]
        return replace(self, mask=Circuit.from_edges(self.graph, self.edges[useful]).mask)

    def save(self, path: str | Path) -> None:
        """Write a safetensors file."""
        save_tensors(path, "circuit", {"edges": torch.from_numpy(self.edges)}, _origin(self))

    @classmethod
    def load(cls, path: str | Path) -> "Circuit":
        """Read what `save` wrote, in this release or an earlier one."""
        tensors, meta = load_tensors(path, "circuit")
        with reading(path, "circuit"):
            circuit = cls.from_edges(Graph(**meta["graph"]), tensors["edges"].numpy())
            return replace(circuit, **_read_origin(meta))


def circuit_size(graph: Graph, share: float) -> int:
    """floor(share x edges), with the share read as the decimal that was typed: 0.29 of 100 is 29."""
    if not 0 <= share <= 1:
        raise messages.bad_share(share)
    return math.floor(Fraction(str(share)) * graph.edges)


def top_mask(values: NDArray, size: int) -> NDArray[np.bool_]:
    """Flag exactly `size` of the largest values, in linear time. Of equal ones the first win."""
    if size == 0:
        return np.zeros(len(values), dtype=bool)
    threshold = np.partition(values, -size)[-size]
    mask = values > threshold
    mask[np.flatnonzero(values == threshold)[: size - np.count_nonzero(mask)]] = True
    return mask


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """A score per edge, kept as sums over folds of the pairs so that the pairs can be resampled."""

    graph: Graph
    sums: NDArray[np.float32]
    """[folds, edges]. Pair i lies in fold i mod folds."""
    counts: tuple[int, ...]
    """Pairs per fold."""
    metric: str | None = None
    """The name of the metric. None where it is not known, as for scores from another tool."""
    method: str | None = None
    """The name of the scorer, likewise."""
    model: ModelId | None = None

    def __repr__(self) -> str:
        return f"Scores({self.graph.edges} edges, {sum(self.counts)} pairs)"

    @property
    def values(self) -> NDArray[np.float32]:
        """Each edge's mean over the pairs."""
        return self.sums.sum(axis=0) / np.float32(sum(self.counts))

    def of_folds(self, folds: Indices) -> "Scores":
        """The scores that these folds alone give. A fold may be named more than once."""
        weights = np.bincount(folds, minlength=len(self.counts))
        sums = weights.astype(np.float32) @ self.sums
        return replace(self, sums=sums[None], counts=(int(weights @ self.counts),))

    def top(self, share: float | None = None, *, edges: int | None = None, absolute: bool = True) -> Circuit:
        """The circuit of the highest-scoring edges, not pruned: a share of all, or a number of `edges`."""
        if share is not None and edges is None:
            edges = circuit_size(self.graph, share)
        elif (
            share is not None or not isinstance(edges, int | np.integer) or not 0 <= edges <= self.graph.edges
        ):
            raise messages.bad_size(share, edges, self.graph.edges)
        mask = top_mask(np.abs(self.values) if absolute else self.values, int(edges))
        return Circuit(self.graph, mask, self.metric, self.method, self.model)

    def nodes(self) -> pd.DataFrame:
        """A row for every source: `node`, and as `score` the signed sum of the edges out of it.

        For attribution, that estimates what the metric loses when the node's whole output is corrupted.
        """
        values, sums = self.values, np.zeros(len(self.graph.sources))
        for place in self.graph.places[1:]:
            sums[: place.reads] += place.into(values).sum(axis=0, dtype=np.float64)
        return pd.DataFrame({"node": self.graph.sources, "score": sums})

    def to_frame(self) -> pd.DataFrame:
        """A row for every edge of the graph: `edge` and `score`."""
        return pd.DataFrame({"edge": self.graph.names(np.arange(self.graph.edges)), "score": self.values})

    def save(self, path: str | Path) -> None:
        """Write a safetensors file, with the folds kept apart."""
        meta = _origin(self) | {"counts": self.counts}
        save_tensors(path, "edge-scores", {"sums": torch.from_numpy(self.sums)}, meta)

    @classmethod
    def load(cls, path: str | Path) -> "Scores":
        """Read what `save` wrote, in this release or an earlier one."""
        tensors, meta = load_tensors(path, "edge-scores")
        with reading(path, "edge-scores"):
            graph, counts = Graph(**meta["graph"]), tuple(meta["counts"])
            return cls(graph, tensors["sums"].numpy(), counts, **_read_origin(meta))


def require_circuit(circuit: object) -> None:
    """Refuse scores, or anything else, in a circuit's place."""
    if not isinstance(circuit, Circuit):
        raise messages.not_a_circuit(circuit)


def require_scores(scores: object) -> None:
    """Refuse a circuit, or anything else, in the place of scores."""
    if not isinstance(scores, Scores):
        raise messages.not_scores(scores)


def require_circuit_of(model: "Model", circuit: Circuit) -> None:
    """Refuse what is no circuit in this model's graph, and warn if it was found in other weights."""
    require_circuit(circuit)
    require_same_graph(model.graph, circuit.graph)
    expect_same_model(circuit.model, circuit.model and model.identity)


def require_same_graph(first: Graph, second: Graph) -> None:
    """Refuse to mix what was found in models of different shapes."""
    if first != second:
        raise messages.different_models(first, second)


def expect_same_model(first: ModelId | None, second: ModelId | None) -> None:
    """Only warn of other weights in the same shape: comparing a model with its fine-tune is a real use."""
    if first and second and replace(first, name=second.name) != second:
        messages.warn_other_model(first, second)


def iou(first: Circuit, second: Circuit) -> float:
    """Equation 3: shared edges over edges in either circuit. Two empty circuits are equal, so give 1."""
    require_circuit(first)
    require_circuit(second)
    require_same_graph(first.graph, second.graph)
    expect_same_model(first.model, second.model)
    union = np.count_nonzero(first.mask | second.mask)
    if not union:
        messages.warn_empty_circuits()
    return float(np.count_nonzero(first.mask & second.mask) / union) if union else 1.0
