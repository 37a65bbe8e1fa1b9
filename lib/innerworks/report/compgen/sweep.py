"""The figures and the table of the sweep of the masks' budget."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from innerworks.analysis.compgen.published import COMPGEN_MASK_BUDGET
from innerworks.report.compgen.charts import Chart
from innerworks.report.compgen.figures import Drawing
from innerworks.report.compgen.names import name
from innerworks.report.compgen.summaries import over_seeds

_RULES = {"subnetwork": "Right rule", "wrong_rule": "Wrong rule", "random_layers": "Untrained layers"}
_SETTINGS = {"penalty": "lambda", "learning_rate": "rate", "batch_size": "batch"}


def _lines(sweep: pd.DataFrame) -> pd.DataFrame:
    """With each curve's name in `line`."""
    names = [
        _RULES[row["model"]]
        + ("" if pd.isna(varied := row["varied"]) else f", {_SETTINGS[varied]} {row[varied]:g}")
        for row in sweep.to_dict("records")
    ]
    return sweep.assign(line=names)


def _draw(rows: pd.DataFrame) -> Figure:
    long = rows.melt(["task", "seed", "line", "budget"], ["gen", "test"], "split", "exact_match")
    figure = Chart("budget", "line", "Budget: the learning rate summed over the steps", rows="split").lines(
        long
    )
    for axes in figure.axes:
        axes.axvline(COMPGEN_MASK_BUDGET, color="grey", linewidth=0.8, linestyle="--")
        axes.annotate(" paper", (COMPGEN_MASK_BUDGET, 104), color="grey", size=7.5)
    return figure


def drawings(sweep: pd.DataFrame) -> Iterator[Drawing]:
    """A figure for each pattern."""
    for pattern, rows in () if sweep.empty else _lines(sweep).groupby("pattern", sort=False):
        yield Drawing(
            f"budget_{pattern}",
            f"{name(pattern)}: what a mask learns, by its budget",
            "Each line is one mask, scored as it learns at a constant rate. The wrong rule's generalisation "
            f"is scored on its own targets. The dashed line is the paper's budget, {COMPGEN_MASK_BUDGET}. "
            "A rule that the model holds should be learned sooner than a wrong one.",
            "sweep",
            _draw,
            rows,
        )


def table(sweep: pd.DataFrame) -> pd.DataFrame:
    """A row per curve and a column per budget: generalisation, with test accuracy in brackets."""
    rows: dict[tuple, dict[str, str]] = {}
    for (task, pattern, line, budget), seeds in _lines(sweep).groupby(["task", "pattern", "line", "budget"]):
        row = rows.setdefault(
            (task, pattern, line), {"Task": name(task), "Pattern": name(pattern), "Mask": line}
        )
        row[f"At {budget:.2g}"] = f"{over_seeds(seeds['gen'])} ({over_seeds(seeds['test'])})"
    return pd.DataFrame(rows.values())
