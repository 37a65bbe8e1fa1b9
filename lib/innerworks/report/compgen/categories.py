"""The base models on the whole generalisation set of a user's corpus: one chart and one table by category."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from innerworks.report.compgen.charts import PANEL_WIDTH, TALLEST
from innerworks.report.compgen.names import WHOLE, name
from innerworks.report.compgen.summaries import over_seeds
from innerworks.report.style import COLOURS, HATCHES, figure

MEASURES = {
    "exact_match": "Exact match",
    "order_invariant": "Order-invariant match",
    "semantic_match": "Semantic match",
}
BAR_HEIGHT, MOST_NAMED = 0.16, 80


def table(rows: pd.DataFrame) -> pd.DataFrame:
    """A row per task and category, after the whole set and the test set."""
    place = rows["category"].map({WHOLE: 0, "test": 1}).fillna(2)
    lines = [
        {
            "Task": name(task),
            "Sentences": name(category),
            "Count": seeds["sentences"].iloc[0],
            **{title: over_seeds(seeds[measure]) for measure, title in MEASURES.items()},
        }
        for (task, _, category), seeds in rows.groupby(["task", place, "category"])
    ]
    frame = pd.DataFrame(lines)
    return frame.loc[:, frame.ne("").any()]


def chart(rows: pd.DataFrame) -> Figure:
    """A bar per category, best first, and a line at the mean. Too many categories go without their names."""
    rows = rows[rows["category"] != "test"]
    # Semantic match is the same as exact match unless the forms have conjuncts.
    measures = [
        "exact_match",
        *["semantic_match"] * bool((rows["semantic_match"] > rows["exact_match"]).any()),
    ]
    scores = rows[rows["category"] != WHOLE].groupby("category")[measures].mean()
    order = list(scores.sort_values(measures, ascending=False, kind="stable").index)
    tasks = rows.groupby("task", sort=False)
    height = min(TALLEST, 1.4 + len(order) * BAR_HEIGHT * (len(measures) + 0.4))
    fig, axes = figure(3 + PANEL_WIDTH * len(tasks), height, 1, len(tasks), squeeze=False, sharey=True)
    for ax, (task, panel) in zip(axes[0], tasks, strict=True):
        _bars(ax, panel, order, [measure for measure in measures if panel[measure].notna().any()])
        ax.set(xlabel=f"{name(task)}, base model (%)", xlim=(0, 108), ylim=(len(order) - 0.4, -0.6))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    if len(order) <= MOST_NAMED:
        axes[0, 0].set_yticks(range(len(order)), map(name, order), size=8)
    else:
        axes[0, 0].set(yticks=[], ylabel=f"{len(order):,} categories, named in the table")
    return fig


def _bars(ax: Axes, panel: pd.DataFrame, order: list[str], measures: list[str]) -> None:
    thickness = 0.8 / len(measures)
    for number, measure in enumerate(measures):
        spread = panel.groupby("category")[measure].agg(["mean", "std"])
        whole, spread = spread.loc[WHOLE, "mean"], spread.reindex(order)
        at = np.arange(len(order)) + (number - (len(measures) - 1) / 2) * thickness
        named, errors = len(order) <= MOST_NAMED, spread["std"].fillna(0)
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
