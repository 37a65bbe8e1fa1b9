"""Circuits and edges to compare a found circuit with."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from innerworks.circuits.graph import DESTINATION_KINDS, NODE_KINDS, Graph, Indices
from innerworks.circuits.scores import Circuit

MIB_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
"""The circuit sizes of the Mechanistic Interpretability Benchmark (Mueller et al. 2025)."""


@lru_cache(maxsize=1)
def _strata(graph: Graph) -> tuple[Indices, Indices]:
    """Each edge's stratum (its destination's layer, and the kinds of both its ends), and their sizes."""
    sources, destinations = graph.ends(np.arange(graph.edges))
    layer, kind = graph.locate(graph.node_of(destinations))[0], graph.kind_of(destinations)
    strata = (layer * len(DESTINATION_KINDS) + kind) * len(NODE_KINDS) + graph.locate(sources)[1]
    return strata, np.bincount(strata)


def _counts(circuit: Circuit) -> Indices:
    strata, sizes = _strata(circuit.graph)
    return np.bincount(strata[circuit.mask], minlength=len(sizes))


def matched_random(circuit: Circuit, rng: np.random.Generator) -> Circuit:
    """A random circuit with as many edges of each layer and type."""
    strata, sizes = _strata(circuit.graph)
    # Shuffle the edges, group them by stratum, and keep as many from the front of each as the circuit has.
    shuffled = rng.permutation(len(strata))
    by_stratum = shuffled[np.argsort(strata[shuffled], kind="stable")]
    place = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return Circuit.from_edges(circuit.graph, by_stratum[place < np.repeat(_counts(circuit), sizes)])


def chance_iou(first: Circuit, second: Circuit) -> float:
    """The IoU of two matched random circuits, from their expected intersection."""
    # Draws of a and of b edges from a stratum of n share a b / n on average.
    shared = float((_counts(first) * _counts(second) / np.maximum(_strata(first.graph)[1], 1)).sum())
    union = len(first) + len(second) - shared
    return shared / union if union else 1.0


def shared_core(circuits: Sequence[Circuit], share: float) -> Circuit:
    """The edges that at least this share of the circuits hold."""
    holders = np.sum([circuit.mask for circuit in circuits], axis=0)
    return Circuit(circuits[0].graph, holders / len(circuits) >= share)


def sample_edges(circuits: Sequence[Circuit], count: int, rng: np.random.Generator) -> Indices:
    """Distinct edges in equal parts from each circuit and from the whole graph, where most have no effect."""
    pools = [*(circuit.edges for circuit in circuits), np.arange(circuits[0].graph.edges)]
    chosen = np.zeros(0, dtype=np.int64)
    for number, pool in enumerate(pools):
        free = np.setdiff1d(pool, chosen, assume_unique=True)
        # What a small pool cannot give is shared among the pools after it.
        wanted = (count - len(chosen)) // (len(pools) - number)
        chosen = np.append(chosen, rng.choice(free, min(wanted, len(free)), replace=False))
    return np.sort(chosen)


def cpr(faithfulness: NDArray) -> NDArray:
    """MIB's circuit performance ratio: the area under faithfulness at MIB_SHARES, ranked by signed score."""
    return np.asarray(np.trapezoid(faithfulness, MIB_SHARES))


def cmd(faithfulness: NDArray) -> NDArray:
    """MIB's circuit-model distance: the area between 1 and faithfulness, ranked by absolute score."""
    return np.asarray(np.trapezoid(np.abs(1 - faithfulness), MIB_SHARES))
