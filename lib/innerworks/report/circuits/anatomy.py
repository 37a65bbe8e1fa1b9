"""Figures that show a circuit itself."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import FuncNorm, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from innerworks.report.circuits import layered
from innerworks.report.circuits.results import Results
from innerworks.report.style import figure

_EDGES_LABEL = "Circuit edges that start or end at the node"


def _node_map(ax: Any, values: pd.Series, layers: int, **colours: Any) -> Any:
    """Layers upwards; heads, then the MLP, across."""
    grid = values.to_numpy().reshape(layers, -1)
    heads = grid.shape[1] - 1
    image = ax.imshow(grid, origin="lower", aspect="auto", **colours)
    ticks = list(range(0, max(1, heads - heads // 8), max(1, heads // 4)))
    ax.set_xticks([*ticks, heads], [*map(str, ticks), "MLP"])
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.axvline(heads - 0.5, color="black", linewidth=0.5)
    ax.set(xlabel="Head", ylabel="Layer")
    return image


def _count_map(ax: Any, table: pd.DataFrame, most: float) -> Any:
    """On a square-root scale, as MLPs have far more edges than heads."""
    return _node_map(
        ax, table.edges, table.layer.nunique(), cmap="Blues", norm=PowerNorm(0.5, 0, max(1, most))
    )


def _score_map(fig: Figure, ax: Any, table: pd.DataFrame) -> None:
    """The scale reaches the largest score of either sign. A square root keeps heads visible beside MLPs."""
    reach = float(table.score.abs().max()) or 1.0
    roots = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: np.sign(x) * np.square(x))
    image = _node_map(
        ax, table.score, table.layer.nunique(), cmap="RdBu", norm=FuncNorm(roots, -reach, reach)
    )
    marks = [float(f"{0.75 * reach * share:.1g}") for share in (-1, -0.25, 0, 0.25, 1)]
    fig.colorbar(image, ax=ax, label="Score of the node's output", location="top", ticks=marks, format="%g")


def circuit_figure(nodes: pd.DataFrame, edges: pd.DataFrame) -> Figure:
    """A map of the nodes, and the edges as a graph. The figure grows so that the nodes keep their size."""
    layout = layered.lay_out(edges)
    span = np.ptp(np.concatenate(layout.curves), axis=0) + 1
    width = max(4.5, 0.56 * span[0])
    fig, (left, right) = figure(4 + width, max(5.5, 0.42 * span[1] + 1.4), 1, 2, width_ratios=[3.4, width])
    if "score" in nodes:
        _score_map(fig, left, nodes)
    else:  # a run of an earlier release
        fig.colorbar(_count_map(left, nodes, nodes.edges.max()), ax=left, label=_EDGES_LABEL, location="top")
    layered.draw(right, edges, layout)
    title = f"The {len(edges)} strongest edges"
    if "in_circuit" in edges:
        outside = int((~edges.in_circuit).sum())
        title = f"The strongest paths: {len(edges)} edges" + f", {outside} from outside the circuit" * bool(
            outside
        )
    right.set_title(title)
    return fig


def circuit(results: Results, task: str) -> Figure:
    """One task's `circuit_figure`."""
    nodes = results["edges_by_node"]
    edges = results["connected_edges" if "connected_edges" in results else "strongest_edges"]
    fig = circuit_figure(nodes[nodes.task == task], edges[edges.task == task])
    results.sign(fig, f"The circuit of {results.label(task)}")
    return fig


def shared(results: Results) -> Figure:
    """The edges of only one circuit, of both, and of only the other, counted by node."""
    table = results["shared_edges"]
    titles = {part: f"Only {results.label(table[part].iloc[0])}" for part in ("first", "second")}
    fig, axes = figure(10, 4.6, 1, 3, sharey=True)
    for ax, (part, rows) in zip(axes, table.groupby("part", sort=False), strict=True):
        image = _count_map(ax, rows, table.edges.max())
        ax.set_title(f"{titles.get(str(part), 'Both')}: {rows.part_edges.iloc[0]} edges")
        ax.label_outer()
    fig.colorbar(image, ax=axes, label=_EDGES_LABEL)
    results.sign(fig, "What two circuits share")
    return fig
