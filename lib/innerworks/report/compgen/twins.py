"""The twins' learning curves as figures, and tables of those curves and of the twins' proofs."""

import pandas as pd
from matplotlib.figure import Figure

from innerworks.report.compgen.charts import Chart
from innerworks.report.compgen.names import display_name
from innerworks.report.compgen.summaries import over_seeds
from innerworks.report.prose import capital

_MISSED = "The scores are of the generalisation sentences that no whole model gets right."
FIGURES = {
    "mean": (
        "twins",
        "How fast a mask learns, in the base model and in its twins",
        "Each line is a mask with the study's settings, read with mean gates. If the base model held a "
        "subnetwork, its line should lie near the planted twin's. The backwards rule reads “the girl in the "
        "room” as “the room in the girl”. The shifted rule reads it as “the girl on the room”, which has the "
        f"right rule's word order. Each rule is scored on its own targets. {_MISSED}",
    ),
    "rounded": (
        "twins_rounded",
        "The twins' curves with rounded gates",
        f"The same masks as the paper reads them, with each weight either kept or dropped. {_MISSED}",
    ),
    "fine_tuning": (
        "twins_fine_tuning",
        "Fine-tuning in place of a mask",
        f"All weights learn from the masks' batches, for as many steps. {_MISSED}",
    ),
}
"""By a curve's `method`: the stem, title and caption of its figure."""
_MODELS = {"base": "Base model", "negative": "Negative twin", "planted": "Planted twin", "sham": "Sham twin"}
_METHODS = {"mean": "Mean gates", "rounded": "Rounded gates", "fine_tuning": "Fine-tuning"}


def _named(curves: pd.DataFrame) -> pd.DataFrame:
    rules = (", " + curves["rule"] + " rule").where(curves["rule"] != "right", "")
    return curves.assign(line=curves["model"].map(_MODELS) + rules)


def chart(curves: pd.DataFrame) -> Figure:
    """Draw one method's curves on one group of sentences, against the steps on a log scale."""
    figure = Chart("step", "line", "Steps").lines(_named(curves))
    first, last = curves["step"].min(), curves["step"].max()
    for axes in figure.axes:
        axes.set_xlim(0.9 * first, 1.1 * last)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
    return figure


def curve_means(curves: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each curve's mean and its last score, on all sentences and on those that all models miss."""
    lines = []
    named = _named(curves[curves["step"] > 0])
    for (task, pattern, method, line), rows in named.groupby(
        ["task", "pattern", "method", "line"], sort=False
    ):
        shown = {"Task": display_name(task), "Pattern": display_name(pattern)}
        shown |= {"Read by": _METHODS[str(method)], "Curve": str(line)}
        for group in ("missed", "all"):
            scores = rows[rows["group"] == group].groupby("seed")["exact_match"]
            shown |= {
                f"Mean, {group}": over_seeds(scores.mean()),
                f"Last, {group}": over_seeds(scores.last()),
            }
        lines.append(shown)
    return pd.DataFrame(lines)


def proofs(rows: pd.DataFrame) -> pd.DataFrame:
    """Tabulate what each twin scores on validation sentences, beside the base model."""
    return pd.DataFrame(
        {
            "Task": display_name(task),
            "Model": _MODELS[str(model)],
            "Mask": capital(str(mask)),
            "Sentences": capital(display_name(str(split).removesuffix(".validation"))),
            "Rule": capital(str(rule)),
            "Exact match": over_seeds(seeds["exact_match"]),
        }
        for (task, model, mask, split, rule), seeds in rows.groupby(
            ["task", "model", "mask", "split", "rule"], sort=False
        )
    )
