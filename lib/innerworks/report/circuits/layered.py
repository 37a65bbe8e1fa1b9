"""A circuit as a layered graph, after Sugiyama et al. (1981).

Nodes of one depth form a row. An edge gets a place of its own in every row that it passes, and bends only
between rows, so it never runs behind a node. Rows are ordered to keep neighbours near each other.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from innerworks.report.style import COLOURS

NODE_WIDTH, NODE_HEIGHT = 1.0, 0.42
_LANE, _GAP = 0.1, 0.14  # the room that a passing edge takes in a row, and the room between places
_SWEEPS = 12
_WIDEST = 4.5  # points


@dataclass(frozen=True)
class Layout:
    """Rows are 1 apart."""

    centres: dict[str, tuple[float, int]]
    curves: list[NDArray]
    """For each edge, [points, 2]."""


def _settle(
    row: list[Hashable], x: dict[Hashable, float], neighbours: dict[Hashable, list[Hashable]]
) -> None:
    """Move a row's places as near to their neighbours' mean as they can get without touching."""
    wanted = {item: fmean([x[other] for other in neighbours[item]] or [x[item]]) for item in row}
    row.sort(key=wanted.__getitem__)
    widths = np.array([NODE_WIDTH if isinstance(item, str) else _LANE for item in row]) + _GAP
    packed = widths.cumsum() - widths / 2
    slack = isotonic_regression(np.array([wanted[item] for item in row]) - packed).x
    x.update(zip(row, (packed + slack).tolist(), strict=True))


def lay_out(edges: pd.DataFrame) -> Layout:
    """From the columns `source` and `destination`, and the `_depth` of each."""
    ends = [edges[[end, f"{end}_depth"]].to_numpy() for end in ("source", "destination")]
    depth_of = dict(np.concatenate(ends))
    depths = sorted(set(depth_of.values()))
    row_of: dict[Hashable, int] = {node: depths.index(depth) for node, depth in depth_of.items()}
    paths: list[list[Hashable]] = []
    for number, (source, destination) in enumerate(zip(edges.source, edges.destination, strict=True)):
        lanes = {(number, row): row for row in range(row_of[source] + 1, row_of[destination])}
        paths.append([source, *lanes, destination])
        row_of.update(lanes.items())
    rows = [[item for item in row_of if row_of[item] == row] for row in range(len(depths))]
    below, above = defaultdict(list), defaultdict(list)
    for lower, upper in (step for path in paths for step in pairwise(path)):
        above[lower].append(upper)
        below[upper].append(lower)
    x = dict.fromkeys(row_of, 0.0)
    both = {item: below[item] + above[item] for item in row_of}
    for order, neighbours in [(rows, below), (rows[::-1], above)] * _SWEEPS + [(rows, both)] * _SWEEPS:
        for row in order:
            _settle(row, x, neighbours)
    centres = {node: (x[node], row_of[node]) for node in depth_of}
    return Layout(centres, _curves(paths, x, row_of))


def _curves(
    paths: list[list[Hashable]], x: dict[Hashable, float], row_of: dict[Hashable, int]
) -> list[NDArray]:
    """Straight through each row, and S-shaped between rows. Each edge has a port of its own on its nodes."""
    places = [[x[item] for item in path] for path in paths]
    for end, next_to in ((0, 1), (-1, -2)):
        for node in dict.fromkeys(path[end] for path in paths):
            own = sorted(
                (i for i, p in enumerate(paths) if p[end] == node), key=lambda i: x[paths[i][next_to]]
            )
            for port, index in enumerate(own):
                places[index][end] += NODE_WIDTH * 0.9 * ((port + 0.5) / len(own) - 0.5)
    t = np.linspace(0, 1, 13)
    return [
        np.concatenate(
            [
                np.column_stack(
                    [a + (b - a) * t * t * (3 - 2 * t), row + NODE_HEIGHT / 2 + t * (1 - NODE_HEIGHT)]
                )
                for row, (a, b) in enumerate(pairwise(along), start=row_of[path[0]])
            ]
        )
        for path, along in zip(paths, places, strict=True)
    ]


def draw(ax: Any, edges: pd.DataFrame, layout: Layout) -> None:
    """Width shows an edge's `score`, colour the input at which it arrives, and dashes a negative sign."""
    strongest = max(edges.score.abs().max(), np.finfo(float).tiny)
    colours = {"q": COLOURS[1], "k": COLOURS[2], "v": COLOURS[0], "": "0.35"}
    inputs = [name[-2] if name.endswith(">") else "" for name in edges.edge]

    def width(score: float) -> float:
        return max(0.5, _WIDEST * abs(score) / strongest)

    for curve, score, kind in zip(layout.curves, edges.score, inputs, strict=True):
        dashes = "-" if score >= 0 else (0, (4 / width(score), 2 / width(score)))
        ax.plot(
            *curve.T, color=colours[kind], linewidth=width(score), linestyle=dashes, solid_capstyle="butt"
        )
    for node, (x, y) in layout.centres.items():
        corner, fill = (x - NODE_WIDTH / 2, y - NODE_HEIGHT / 2), "white" if "." in node else "0.88"
        ax.add_patch(
            Rectangle(corner, NODE_WIDTH, NODE_HEIGHT, facecolor=fill, edgecolor="black", lw=0.6, zorder=3)
        )
        ax.text(x, y, node, size=7, ha="center", va="center_baseline", zorder=4)
    marks = [float(f"{strongest * share:.1g}") for share in (0.8, 0.4, 0.15)]
    key = [
        Line2D([], [], color="black", lw=width(score), label=f"Score {score:g}")
        for score in dict.fromkeys(marks)
    ]
    key += [Line2D([], [], color="black", lw=1.5, ls="--", label="Negative")] * bool((edges.score < 0).any())
    key += [
        Line2D([], [], color=colour, lw=2, label=f"Into {kind or 'MLP or logits'}")
        for kind, colour in colours.items()
        if kind in inputs
    ]
    ax.legend(handles=key, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4, fontsize=8)
    ax.margins(0.02)
    ax.set_axis_off()
