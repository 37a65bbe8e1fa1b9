"""Tables for reading: Table 2 beside the published values, the verdicts, and summaries of the controls."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from innerworks.analysis.compgen.published import COMPGEN_TABLE_2 as PUBLISHED
from innerworks.report.compgen.names import MEASURES, WHOLE, display_name
from innerworks.report.compgen.verdicts import controls_in_words, interval_in_words, measure_in_words
from innerworks.report.prose import capital

_RULES = {"subnetwork": "Right rule", "wrong_rule": "Wrong rule", "random_layers": "Untrained layers"}
_SETTINGS = {"penalty": "lambda", "learning_rate": "rate", "batch_size": "batch"}
_SIZES = {
    "architecture.layers": ("Layers of the encoder, and of the decoder", 3),
    "architecture.width": ("Width", 512),
    "architecture.feed_forward": ("Width of the feed-forward layers", 2048),
    "train.epochs": ("Epochs", 500),
    "seeds": ("Seeds", 3),
}
"""By the key under `compgen` in params.yaml: its name on the page, and the paper's value."""
TEXT_COLUMNS = ("claim", "published", "pattern", "control", "reason")


def over_seeds(values: pd.Series) -> str:
    """The mean, and with several seeds their sample standard deviation."""
    values = values.dropna()
    if values.empty:
        return ""
    return f"{values.mean():.1f} ± {values.std():.1f}" if len(values) > 1 else f"{values.mean():.1f}"


def size(accuracy: pd.DataFrame, params: Mapping[str, Any], *, published: bool) -> pd.DataFrame:
    """List how large the run's models and their training are, with or without the paper's."""
    ours = {key: params.get(f"compgen.{key}") for key in _SIZES}
    ours |= {"seeds": accuracy["seed"].nunique(), "train.epochs": accuracy["epoch"].max()}
    table = pd.DataFrame(
        {"Setting": title, "This run": f"{value:,g}", "Published": f"{theirs:,g}"}
        for key, (title, theirs) in _SIZES.items()
        if (value := ours[key]) is not None
    )
    return table if published else table.drop(columns="Published")


def table2(accuracy: pd.DataFrame, *, published: bool = True) -> pd.DataFrame:
    """Make the paper's Table 2: exact match at the last checkpoint, with or without the published values."""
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
                "Task": display_name(task),
                "Model": f"{display_name(pattern)} subnetwork" if pattern else "Base",
                "Sentences": display_name(split.removesuffix(".gen")),
                "Exact match": over_seeds(seeds["exact_match"]),
                "Published": "{:.1f} ± {:.1f}".format(*theirs) if theirs else "",
                "Order-invariant match": over_seeds(seeds["order_invariant"]),
                "Seeds": len(seeds),
            }
        )
    table = pd.DataFrame(rows) if published else pd.DataFrame(rows).drop(columns="Published")
    return table.loc[:, table.ne("").any()]


def erasers(sites: pd.DataFrame) -> pd.DataFrame:
    """Sum up what each kind of eraser removed and left in the subnetworks, over sites, seeds and tasks."""
    rows = sites[sites["model"] == "subnetwork"].groupby(["pattern", "concept", "method"], sort=False)
    summary = rows.agg(
        rank=("rank", "mean"), labels_left=("labels_left", "mean"), left=("cross_covariance_after", "max")
    ).reset_index()
    return pd.DataFrame(
        {
            "Pattern": summary["pattern"].map(display_name),
            "Concept": summary["concept"],
            "Eraser": summary["method"].map(display_name),
            "Mean rank removed": summary["rank"].map("{:.1f}".format),
            "Mean labels left": summary["labels_left"].map("{:.1f}".format),
            "Largest cross-covariance left": summary["left"].map("{:.1e}".format),
        }
    )


def corpus(measures: pd.DataFrame) -> pd.DataFrame:
    """Describe the corpus, with a row per measure and a column per split and corpus."""
    measures = measures.sort_values("split", key=lambda s: s.map(list(s.unique()).index), kind="stable")
    columns = measures["split"].str.removesuffix(".gen").map(display_name) + ", " + measures["corpus"]
    words = {"^has_": "with ", "^main_": "main clause: ", "_": " ", r"\bpp\b": "PP"}
    measures = measures.assign(measure=measures["measure"].replace(words, regex=True).map(capital))
    wide = measures.assign(column=columns).pivot_table("value", "measure", "column", sort=False)
    return wide.round(1).reset_index().rename_axis(columns=None)


def _worded(claims: pd.DataFrame) -> Iterator[dict[Any, Any]]:
    """Each row of the table `claims`, with the texts that the three tables of verdicts share."""
    for row in claims.to_dict("records"):
        deviation = "" if pd.isna(row["deviation"]) else f" ± {row['deviation']:.1f}"
        ours = "" if pd.isna(row["ours"]) else f"{row['ours']:.1f}{deviation}"
        yield row | {
            "title": f"{row['claim']}. {row['text']}",
            "subject": f"{display_name(row['task'])}, {display_name(row['pattern'])}",
            "ours": ours,
            "outcome": row["verdict"] + (f" ({ours})" if ours else ""),
        }


def claims_overview(claims: pd.DataFrame) -> pd.DataFrame:
    """List each claim and pattern, with each task's verdict and measure beside the published one."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for row in _worded(claims):
        start = {"Claim": row["title"], "Pattern": display_name(row["pattern"])}
        shown = rows.setdefault((row["claim"], row["pattern"]), start)
        task = display_name(row["task"])
        shown |= {task: row["outcome"], f"{task}, published": row["published"]}
    return pd.DataFrame(rows.values())


def verdicts(claims: pd.DataFrame) -> pd.DataFrame:
    """Show how each verdict was reached, with a row per claim, pattern and task."""
    return pd.DataFrame(
        {
            "Claim": row["title"],
            "Of": row["subject"],
            "Verdict": row["verdict"],
            "Measure, and what the claim needs": measure_in_words(row),
            "Published": row["published"],
            "This run": row["ours"],
            "90% interval": interval_in_words(row) if row["ours"] else "",
            "Controls": controls_in_words(row),
        }
        for row in _worded(claims)
    )


def verdicts_by_run(runs: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Set several runs' tables of claims side by side: a column per run, with each verdict and measure."""
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for label, claims in runs.items():
        for row in _worded(claims):
            start = {"claim": row["title"], "of": row["subject"], "published": row["published"]}
            shown = rows.setdefault((row["claim"], row["pattern"], row["task"]), start)
            shown[label] = row["outcome"]
    return pd.DataFrame([rows[key] for key in sorted(rows)], columns=["claim", "of", "published", *runs])


def categories(rows: pd.DataFrame) -> pd.DataFrame:
    """List the base models' scores on the whole generalisation set, on the test set and by category."""
    place = rows["category"].map({WHOLE: 0, "test": 1}).fillna(2)
    lines = [
        {
            "Task": display_name(task),
            "Sentences": display_name(category),
            "Count": seeds["sentences"].iloc[0],
            **{title: over_seeds(seeds[measure]) for measure, title in MEASURES.items()},
        }
        for (task, _, category), seeds in rows.groupby(["task", place, "category"])
    ]
    frame = pd.DataFrame(lines)
    return frame.loc[:, frame.ne("").any()]


def named_curves(sweep: pd.DataFrame) -> pd.DataFrame:
    """Add to the sweep's table the column `line`, which names each row's curve for a legend."""
    names = [
        _RULES[row["model"]]
        + ("" if pd.isna(varied := row["varied"]) else f", {_SETTINGS[varied]} {row[varied]:g}")
        for row in sweep.to_dict("records")
    ]
    return sweep.assign(line=names)


def budget(sweep: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the sweep: each curve's generalisation at each budget, with test accuracy in brackets."""
    rows: dict[tuple, dict[str, str]] = {}
    curves = named_curves(sweep).groupby(["task", "pattern", "line", "budget"])
    for (task, pattern, line, budget), seeds in curves:
        start = {"Task": display_name(task), "Pattern": display_name(pattern), "Mask": line}
        row = rows.setdefault((task, pattern, line), start)
        row[f"At {budget:.2g}"] = f"{over_seeds(seeds['gen'])} ({over_seeds(seeds['test'])})"
    return pd.DataFrame(rows.values())
