"""Grids of bar and line charts from tidy rows: the mean over seeds, with their standard deviation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from innerworks.report.compgen.names import name
from innerworks.report.style import COLOURS, HATCHES, MARKERS, figure

PANEL_WIDTH, PANEL_HEIGHT = 5.6, 2.6
TALLEST = 20
"""In inches, which is 2,600 pixels."""
MOST_LABELLED_BARS, MOST_TICKS, CHARACTERS_PER_AXIS = 30, 24, 80


@dataclass(frozen=True)
class Chart:
    """Which columns go where. A panel is drawn for each task (across) and each value of `rows` (down)."""

    x: str
    series: str
    x_label: str
    y: str = "exact_match"
    y_label: str = "Exact match (%)"
    rows: str = "pattern"
    top: float | None = 100
    """The largest possible value, or None for a logarithmic axis."""

    def bars(self, frame: pd.DataFrame) -> Figure:
        """Grouped bars, for an x of names."""
        return self._grid(frame, self._bars)

    def lines(self, frame: pd.DataFrame) -> Figure:
        """Lines with bands, for an x of numbers."""
        return self._grid(frame, self._lines)

    def _grid(self, frame: pd.DataFrame, draw: Callable[[Axes, pd.DataFrame, list[Any]], None]) -> Figure:
        tasks, rows, series = (list(frame[column].unique()) for column in ("task", self.rows, self.series))
        size = max(PANEL_WIDTH * len(tasks), 7), min(PANEL_HEIGHT * len(rows) + 0.5, TALLEST)
        fig, axes = figure(*size, len(rows), len(tasks), squeeze=False)
        legend: dict[str, Artist] = {}
        for (row, column), ax in np.ndenumerate(axes):
            panel = frame[(frame[self.rows] == rows[row]) & (frame["task"] == tasks[column])]
            if panel.empty:
                ax.set_axis_off()
                continue
            draw(ax, panel, series)
            ax.set(
                title=f"{name(tasks[column])}, {name(rows[row])}", xlabel=self.x_label, ylabel=self.y_label
            )
            if self.top is None:
                ax.set_yscale("log")
                ax.yaxis.set(major_formatter="{x:g}", minor_formatter=lambda value, position: "")
            else:
                ax.set(ylim=(-0.03 * self.top, 1.12 * self.top), yticks=np.linspace(0, self.top, 5))
            handles, labels = ax.get_legend_handles_labels()
            legend |= dict(zip(labels, handles, strict=True))
        if len(series) > 1:
            place: dict[str, Any] = {"loc": "outside upper center", "ncols": min(5, 3 * len(tasks))}
            fig.legend(legend.values(), legend, **place)
        return fig

    def _spread(self, panel: pd.DataFrame, value: Any) -> pd.DataFrame:
        return panel[panel[self.series] == value].groupby(self.x)[self.y].agg(["mean", "std"])

    def _bars(self, ax: Axes, panel: pd.DataFrame, series: list[Any]) -> None:
        """Bars carry their values: many results here are 0, and must not look like missing ones."""
        groups, width = list(panel[self.x].unique()), 0.86 / len(series)
        for number, value in enumerate(series):
            spread = self._spread(panel, value).dropna(subset="mean")
            if spread.empty:
                continue
            at = np.array([groups.index(x) for x in spread.index]) + (number - (len(series) - 1) / 2) * width
            style: dict[str, Any] = {"color": COLOURS[number % 8], "hatch": HATCHES[number % 8]}
            errors = spread["std"].fillna(0)
            whiskers = errors if errors.any() else None
            ax.bar(at, spread["mean"], width, yerr=whiskers, label=name(value), edgecolor="white", **style)
            if len(groups) * len(series) <= MOST_LABELLED_BARS:
                for x, mean, error in zip(at, spread["mean"], errors, strict=True):
                    text = f"{mean:.2f}" if self.top == 1 else f"{mean:.0f}"
                    y = min(mean + error, 1.04 * (self.top or 0))
                    ax.text(x, y, text, ha="center", va="bottom", size=6.5, in_layout=False)
        labels = [name(group).replace("_", " ").replace("-mod", "-\nmod") for group in groups]
        widest = max(len(line) for label in labels for line in label.split("\n"))
        slanted = widest * len(groups) > CHARACTERS_PER_AXIS
        slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        step = -(-len(groups) // MOST_TICKS)
        ax.set_xticks(
            range(0, len(groups), step), labels[::step], size=7.5 if len(groups) < 12 else 6.5, **slant
        )

    def _lines(self, ax: Axes, panel: pd.DataFrame, series: list[Any]) -> None:
        for number, value in enumerate(series):
            spread = self._spread(panel, value)
            if spread.empty:
                continue
            colour, mean, error = COLOURS[number % 8], spread["mean"], spread["std"].fillna(0)
            marker = MARKERS[number % 8] if len(spread) <= 20 else None
            ax.plot(mean, color=colour, marker=marker, fillstyle="none", label=name(value))
            ax.fill_between(spread.index, mean - error, mean + error, color=colour, alpha=0.15, linewidth=0)
        ax.set_xlim(left=0)
