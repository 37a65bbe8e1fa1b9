"""Grids of bar and line charts from tidy rows: the mean over seeds, with their standard deviation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from innerworks.report.compgen.names import MEASURES, WHOLE, display_name
from innerworks.report.style import COLOURS, HATCHES, MARKERS, figure

_PANEL_WIDTH, _PANEL_HEIGHT = 5.6, 2.6
_TALLEST = 20
"""In inches, which is 2,600 pixels."""
_MOST_LABELLED_BARS, _MOST_TICKS, _CHARACTERS_PER_AXIS = 30, 24, 80
_BAR_HEIGHT, _MOST_NAMED = 0.16, 80


@dataclass(frozen=True)
class Chart:
    """A grid of charts, by the columns that it shows. It has a panel for each task and value of `rows`."""

    x: str
    series: str
    x_label: str
    y: str = "exact_match"
    y_label: str = "Exact match (%)"
    rows: str = "pattern"
    top: float | None = 100
    """The largest possible value, or None for a logarithmic axis."""

    def bars(self, frame: pd.DataFrame) -> Figure:
        """Draw grouped bars, for an `x` column that holds names."""
        return self._grid(frame, self._bars)

    def lines(self, frame: pd.DataFrame) -> Figure:
        """Draw lines with bands, for an `x` column that holds numbers."""
        return self._grid(frame, self._lines)

    def _grid(self, frame: pd.DataFrame, draw: Callable[[Axes, pd.DataFrame, list[Any]], None]) -> Figure:
        tasks, rows, series = (list(frame[column].unique()) for column in ("task", self.rows, self.series))
        size = max(_PANEL_WIDTH * len(tasks), 7), min(_PANEL_HEIGHT * len(rows) + 0.5, _TALLEST)
        fig, axes = figure(*size, len(rows), len(tasks), squeeze=False)
        legend: dict[str, Artist] = {}
        for (row, column), ax in np.ndenumerate(axes):
            panel = frame[(frame[self.rows] == rows[row]) & (frame["task"] == tasks[column])]
            if panel.empty:
                ax.set_axis_off()
                continue
            draw(ax, panel, series)
            title = f"{display_name(tasks[column])}, {display_name(rows[row])}"
            ax.set(title=title, xlabel=self.x_label, ylabel=self.y_label)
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
            style |= {"yerr": errors if errors.any() else None, "edgecolor": "white"}
            ax.bar(at, spread["mean"], width, label=display_name(value), **style)
            if len(groups) * len(series) <= _MOST_LABELLED_BARS:
                for x, mean, error in zip(at, spread["mean"], errors, strict=True):
                    text = f"{mean:.2f}" if self.top == 1 else f"{mean:.0f}"
                    y = min(mean + error, 1.04 * (self.top or 0))
                    ax.text(x, y, text, ha="center", va="bottom", size=6.5, in_layout=False)
        labels = [display_name(group).replace("_", " ").replace("-mod", "-\nmod") for group in groups]
        widest = max(len(line) for label in labels for line in label.split("\n"))
        slanted = widest * len(groups) > _CHARACTERS_PER_AXIS
        slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        step = -(-len(groups) // _MOST_TICKS)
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
            ax.plot(mean, color=colour, marker=marker, fillstyle="none", label=display_name(value))
            ax.fill_between(spread.index, mean - error, mean + error, color=colour, alpha=0.15, linewidth=0)
        ax.set_xlim(left=0)


def category_chart(rows: pd.DataFrame) -> Figure:
    """Draw a bar for each category of a corpus, best first, and a line at their mean. Too many go unnamed."""
    rows = rows[rows["category"] != "test"]
    # Semantic match is the same as exact match unless the forms have conjuncts.
    differs = (rows["semantic_match"] > rows["exact_match"]).any()
    measures = ["exact_match", "semantic_match"] if differs else ["exact_match"]
    scores = rows[rows["category"] != WHOLE].groupby("category")[measures].mean()
    order = list(scores.sort_values(measures, ascending=False, kind="stable").index)
    tasks = rows.groupby("task", sort=False)
    height = min(_TALLEST, 1.4 + len(order) * _BAR_HEIGHT * (len(measures) + 0.4))
    fig, axes = figure(3 + _PANEL_WIDTH * len(tasks), height, 1, len(tasks), squeeze=False, sharey=True)
    for ax, (task, panel) in zip(axes[0], tasks, strict=True):
        _category_bars(ax, panel, order, [measure for measure in measures if panel[measure].notna().any()])
        ax.set(xlabel=f"{display_name(task)}, base model (%)", xlim=(0, 108), ylim=(len(order) - 0.4, -0.6))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    if len(order) <= _MOST_NAMED:
        axes[0, 0].set_yticks(range(len(order)), map(display_name, order), size=8)
    else:
        axes[0, 0].set(yticks=[], ylabel=f"{len(order):,} categories, named in the table")
    return fig


def _category_bars(ax: Axes, panel: pd.DataFrame, order: list[str], measures: list[str]) -> None:
    thickness = 0.8 / len(measures)
    for number, measure in enumerate(measures):
        spread = panel.groupby("category")[measure].agg(["mean", "std"])
        whole, spread = spread.loc[WHOLE, "mean"], spread.reindex(order)
        at = np.arange(len(order)) + (number - (len(measures) - 1) / 2) * thickness
        named, errors = len(order) <= _MOST_NAMED, spread["std"].fillna(0)
        bars = ax.barh(
            at,
            spread["mean"].fillna(0),
            thickness,
            xerr=errors if named and errors.any() else None,
            color=COLOURS[number],
            hatch=HATCHES[number],
            edgecolor="white",
            linewidth=0,
            label=f"{MEASURES[measure]}: mean {whole:.1f}",
        )
        ax.axvline(whole, color=COLOURS[number], linestyle="--", linewidth=1)
        if named:  # many scores are 0, and must not look like missing ones
            texts = ["n/a" if pd.isna(mean) else f"{mean:.0f}" for mean in spread["mean"]]
            ax.bar_label(bars, texts, padding=2, size=6.5)
