"""Tables for reading: Table 2 beside the published values, and summaries of the controls."""

from __future__ import annotations

import pandas as pd

from innerworks.analysis.compgen.published import COMPGEN_TABLE_2 as PUBLISHED
from innerworks.report.compgen.names import name


def over_seeds(values: pd.Series) -> str:
    """The mean, and with several seeds their sample standard deviation."""
    values = values.dropna()
    if values.empty:
        return ""
    return f"{values.mean():.1f} ± {values.std():.1f}" if len(values) > 1 else f"{values.mean():.1f}"


def table2(accuracy: pd.DataFrame, *, published: bool = True) -> pd.DataFrame:
    """Exact match at the last checkpoint over the seeds, with or without the published values."""
    last = (
        accuracy.query("progress == 1 and model in ('base', 'subnetwork')")
        .astype({"pattern": "string"})
        .fillna({"pattern": ""})
    )
    last = last[(last["split"] == "test") | last["split"].str.endswith(".gen")]
    rows = []
    for _, seeds in last.groupby(["task", "pattern", "split"], sort=False):
        task, pattern, split = seeds.iloc[0][["task", "pattern", "split"]]
        theirs = PUBLISHED.get((task, pattern, split))
        rows.append(
            {
                "Task": name(task),
                "Model": f"{name(pattern)} subnetwork" if pattern else "Base",
                "Sentences": name(split.removesuffix(".gen")),
                "Exact match": over_seeds(seeds["exact_match"]),
                "Published": "{:.1f} ± {:.1f}".format(*theirs) if theirs else "",
                "Order-invariant match": over_seeds(seeds["order_invariant"]),
                "Seeds": len(seeds),
            }
        )
    table = pd.DataFrame(rows) if published else pd.DataFrame(rows).drop(columns="Published")
    return table.loc[:, table.ne("").any()]


def erasers(sites: pd.DataFrame) -> pd.DataFrame:
    """For the subnetworks, what each kind of eraser removed and left: over sites, seeds and tasks."""
    rows = sites[sites["model"] == "subnetwork"].groupby(["pattern", "concept", "method"], sort=False)
    summary = rows.agg(
        rank=("rank", "mean"), labels_left=("labels_left", "mean"), left=("cross_covariance_after", "max")
    ).reset_index()
    return pd.DataFrame(
        {
            "Pattern": summary["pattern"].map(name),
            "Concept": summary["concept"],
            "Eraser": summary["method"].map(name),
            "Mean rank removed": summary["rank"].map("{:.1f}".format),
            "Mean labels left": summary["labels_left"].map("{:.1f}".format),
            "Largest cross-covariance left": summary["left"].map("{:.1e}".format),
        }
    )


def corpus(measures: pd.DataFrame) -> pd.DataFrame:
    """A row per measure, and a column per split and corpus."""
    measures = measures.sort_values("split", key=lambda s: s.map(list(s.unique()).index), kind="stable")
    columns = measures["split"].str.removesuffix(".gen").map(name) + ", " + measures["corpus"]
    wide = measures.assign(column=columns).pivot_table("value", "measure", "column", sort=False)
    return wide.round(1).reset_index().rename_axis(columns=None)
