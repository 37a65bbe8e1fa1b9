"""Figures that show a circuit itself."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from innerworks.report.circuits.results import Results
from innerworks.report.style import COLOURS, figure

_EDGES_LABEL = "Circuit edges that start or end at the node"


def _node_map(ax: Any, table: pd.DataFrame, most: float) -> Any:
    """Layers upwards; heads, then the MLP, across. Square-root scale, as MLPs have far more edges."""
    counts = table.edges.to_numpy().reshape(table.layer.nunique(), -1)
    heads = counts.shape[1] - 1
    image = ax.imshow(
        counts, origin="lower", aspect="auto", cmap="Blues", norm=PowerNorm(0.5, 0, max(1, most))
    )
    ticks = list(range(0, max(1, heads - heads // 8), max(1, heads // 4)))
    ax.set_xticks([*ticks, heads], [*map(str, ticks), "MLP"])
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.axvline(heads - 0.5, color="black", linewidth=0.5)
    ax.set(xlabel="Head", ylabel="Layer")
    return image


def _edge_graph(ax: Any, edges: pd.DataFrame) -> None:
    """One row per depth that occurs. Nodes are spread out so that few edges run along each other."""
    ends = [edges[[end, f"{end}_depth"]].to_numpy() for end in ("source", "destination")]
    depths = dict(np.concatenate(ends))
    places: dict[str, tuple[float, int]] = {}
    for row, depth in enumerate(sorted(set(depths.values()))):
        nodes = sorted(node for node in depths if depths[node] == depth)
        # Steps of 0.382, from the golden ratio, keep the rows' nodes from lining up.
        phase = 0.5 if depth == -0.5 or nodes == ["logits"] else (row * 0.382) % 0.8 + 0.1
        places |= {node: ((number + phase) / len(nodes), row) for number, node in enumerate(nodes)}
    strongest = max(edges.score.abs().max(), np.finfo(float).tiny)
    for edge in edges.itertuples():
        (x0, y0), (x1, y1) = places[edge.source], places[edge.destination]
        kind = edge.edge[-2] if edge.edge.endswith(">") else ""
        bend = {"q": -0.12, "k": 0.0}.get(kind, 0.12)
        style = (
            {"color": COLOURS[0], "linestyle": "-"}
            if edge.score >= 0
            else {"color": COLOURS[5], "linestyle": "--"}
        )
        # A parabola, bent another way for q, k and v so that edges between two nodes stay apart.
        t = np.linspace(0, 1, 21)
        x, y = x0 + t * (x1 - x0) + 2 * bend * t * (1 - t), y0 + t * (y1 - y0)
        ax.plot(x, y, linewidth=0.5 + 3.5 * abs(edge.score) / strongest, alpha=0.75, **style)
        if kind:
            box: dict[str, Any] = {"boxstyle": "circle,pad=0.1", "facecolor": "white", "edgecolor": "none"}
            ax.text(x[13], y[13], kind, size=7, ha="center", va="center", bbox=box)
    for node, place in places.items():
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white" if "." in node else "0.88", "linewidth": 0.6}
        ax.text(*place, node, size=7.5, ha="center", va="center", bbox=box, zorder=4)
    ax.set(xlim=(-0.08, 1.08), title=f"The {len(edges)} strongest edges; dashed ones are negative")
    ax.set_axis_off()


def circuit(results: Results, task: str) -> Figure:
    """One task's circuit: its edges counted by node, and the strongest ones as a graph."""
    nodes, edges = results["edges_by_node"], results["strongest_edges"]
    fig, (left, right) = figure(10, 6.5, 1, 2, width_ratios=[2, 3])
    image = _node_map(left, nodes[nodes.task == task], nodes.edges.max())
    fig.colorbar(image, ax=left, label=_EDGES_LABEL, location="top")
    _edge_graph(right, edges[edges.task == task])
    results.sign(fig, f"The circuit of {results.label(task)}")
    return fig


def shared(results: Results) -> Figure:
    """The edges of only one circuit, of both, and of only the other, counted by node."""
    table = results["shared_edges"]
    titles = {part: f"Only {results.label(table[part].iloc[0])}" for part in ("first", "second")}
    fig, axes = figure(10, 4.6, 1, 3, sharey=True)
    for ax, (part, rows) in zip(axes, table.groupby("part", sort=False), strict=True):
        image = _node_map(ax, rows, table.edges.max())
        ax.set_title(f"{titles.get(str(part), 'Both')}: {rows.part_edges.iloc[0]} edges")
        ax.label_outer()
    fig.colorbar(image, ax=axes, label=_EDGES_LABEL)
    results.sign(fig, "What two circuits share")
    return fig
