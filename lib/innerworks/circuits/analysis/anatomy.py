"""Where a circuit's edges lie."""

import numpy as np
import pandas as pd

from innerworks.circuits.engine.graph import NODE_KINDS
from innerworks.circuits.engine.scores import Circuit, Scores, top_mask


def edges_by_node(circuit: Circuit) -> pd.DataFrame:
    """Per head and MLP, the circuit's edges that start or end there."""
    graph = circuit.graph
    sources, destinations = graph.ends(circuit.edges)
    nodes = np.arange(1, len(graph.sources))
    counts = np.bincount(np.append(sources, graph.node_of(destinations)), minlength=len(graph.sources))
    layer, kind, head = graph.locate(nodes)
    unit = np.where(kind == NODE_KINDS.index("head"), np.char.add("h", head.astype(str)), "mlp")
    return pd.DataFrame({"layer": layer, "unit": unit, "edges": counts[nodes]})


def strongest_edges(scores: Scores, count: int = 30) -> pd.DataFrame:
    """The edges of largest absolute score, with their nodes' depths: heads at whole layers, MLPs halfway."""
    graph, values = scores.graph, scores.values
    edges = np.flatnonzero(top_mask(np.abs(values), min(count, graph.edges)))
    edges = edges[np.argsort(-np.abs(values[edges]), kind="stable")]
    sources, destinations = graph.ends(edges)
    names = np.array(graph.nodes)
    table = {"edge": graph.names(edges), "score": values[edges]}
    for end, nodes in (("source", sources), ("destination", graph.node_of(destinations))):
        layer, kind, _ = graph.locate(nodes)
        halfway = np.isin(np.take(NODE_KINDS, kind), ("input", "mlp"))  # the input is in layer -1
        table |= {end: names[nodes], f"{end}_depth": layer + 0.5 * halfway}
    return pd.DataFrame(table)
