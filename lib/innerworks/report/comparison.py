"""Each paper's Table 2 across several runs, with the published rows, and the params that set runs apart."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from innerworks.pipeline.files import write_table
from innerworks.report.circuits.published import TABLE_2 as CIRCUITS_TABLE_2
from innerworks.report.compgen.names import name as display_name
from innerworks.report.compgen.summaries import PUBLISHED as COMPGEN_TABLE_2
from innerworks.report.style import COLOURS, HATCHES, figure, save

_PUBLISHED = "published"
_MEASURES = {"faithfulness": "Faithfulness", "iou": "IoU"}
_CIRCUIT_KEYS = [f"{m}.{key}" for m in _MEASURES for key in ("calc_lang", "calc_calc", "p", "p_exact")]
_STUDY_OF_PARAM = {"model": "circuits", "models": "circuits", "circuits": "circuits", "compgen": "compgen"}


@dataclass(frozen=True)
class RunSummary:
    """A run's headline metrics by study, and its params, both under dotted keys."""

    label: str
    metrics: Mapping[str, Mapping[str, Any]]
    params: Mapping[str, Any]
    model: Mapping[str, Any] = field(default_factory=dict)
    """What the `model` param resolved to: `model.id`, `model.revision` and `model.dtype`."""


def circuits_table(runs: Sequence[RunSummary]) -> pd.DataFrame:
    """Table 2 of the circuits paper: a row for each run, then the published ones."""
    keys = ["tasks_solved", *_CIRCUIT_KEYS]
    rows = [
        {"run": run.label, "model": str(run.params.get("model") or run.model.get("model.id", ""))}
        | {key: run.metrics["circuits"].get(key) for key in keys}
        for run in runs
        if "circuits" in run.metrics
    ]
    rows += CIRCUITS_TABLE_2.assign(run=_PUBLISHED).to_dict("records")
    return pd.DataFrame(rows).astype(dict.fromkeys(keys, float))


def compgen_table(runs: Sequence[RunSummary]) -> pd.DataFrame:
    """Exact match in percent: a row for each task, model and run, and a column for each set of sentences."""
    cells = []
    for run in runs:
        for key, value in run.metrics.get("compgen", {}).items():
            if found := re.fullmatch(r"(\w+)\.(?:base|(.+)_sub)\.([^.]+)", key):
                task, pattern, split = found.groups("")
                cells.append((task, pattern, run.label, pattern if split == "gen" else split, value))
    for (task, pattern, split), (mean, _) in COMPGEN_TABLE_2.items():
        cells.append((task, pattern, _PUBLISHED, split.removesuffix(".gen"), mean))
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    for task, pattern, label, split, value in sorted(cells, key=lambda cell: cell[:2]):
        model = f"{display_name(pattern)} subnetwork" if pattern else "base"
        row = {"task": display_name(task), "model": model, "run": label, "test": None}
        rows.setdefault((task, pattern, label), row)[split] = value
    return pd.DataFrame(rows.values())


def differing_params(runs: Sequence[RunSummary]) -> pd.DataFrame:
    """A row for each param, or fact about the model, on which runs differ, and a column for each run."""
    keys = sorted({key for run in runs for key in (*run.params, *run.model)})
    rows = [[key, *(_setting(run, key) for run in runs)] for key in keys]
    rows = [row for row in rows if len(set(row[1:]) - {""}) > 1]
    return pd.DataFrame(rows, columns=["param", *(run.label for run in runs)])


def _setting(run: RunSummary, key: str) -> str:
    """Empty where the run has no say: it lacks the key's study, or did not record such keys."""
    values = run.model if key.startswith("model.") else run.params
    if not values or _STUDY_OF_PARAM.get(key.partition(".")[0]) not in run.metrics:
        return ""
    value = values.get(key, "unset")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _bars(axes: Any, series: Mapping[str, pd.Series], labels: Sequence[str]) -> None:
    """A group of horizontal bars for each label, each bar with its value."""
    height = 0.8 / len(series)
    for i, (name, values) in enumerate(series.items()):
        places = np.arange(len(labels)) - 0.4 + (i + 0.5) * height
        style = {"color": COLOURS[i], "hatch": HATCHES[i], "edgecolor": "white"}
        bars = axes.barh(places, values.fillna(0), height, label=name, **style)
        axes.bar_label(bars, ["n/a" if pd.isna(v) else f"{v:.3g}" for v in values], padding=2, fontsize=8)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.margins(x=0.15)


def _draw(
    panels: Mapping[str, Mapping[str, pd.Series]], labels: Sequence[str], ours: int, stem: Path
) -> None:
    """Panels, two to a row. A line sets the first `ours` rows off from the published ones."""
    bars = len(labels) * len(next(iter(panels.values())))
    rows = -(-len(panels) // 2)
    fig, grid = figure(9, 0.5 + rows * (0.7 + 0.24 * bars), rows, 2, sharex=True, sharey=True)
    for axes, (title, series) in zip(grid.flat, panels.items(), strict=False):
        _bars(axes, series, labels)
        axes.axhline(ours - 0.5, color="grey", linewidth=0.8, linestyle="--")
        axes.set_title(title)
    fig.legend(*grid.flat[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    save(fig, stem)


def _compare_circuits(runs: Sequence[RunSummary], out: Path) -> str:
    table = circuits_table(runs)
    write_table(out / "circuits.csv", table)
    pairs = {"calculation with language": "calc_lang", "calculation with calculation": "calc_calc"}
    panels = {
        title: {name: table[f"{measure}.{key}"] for name, key in pairs.items()}
        for measure, title in _MEASURES.items()
    }
    labels = list(table["run"] + "\n" + table["model"])
    _draw(panels, labels, len(table) - len(CIRCUITS_TABLE_2), out / "circuits")

    short = table.rename(columns={"tasks_solved": "solved"}).set_index(["run", "model"])
    short.columns = pd.MultiIndex.from_tuples([name.rpartition(".")[::2] for name in short])
    notes = [
        f"{run.label} compares {groups[0]} (calc) with {groups[1]} (lang)."
        for run in runs
        if "circuits" in run.metrics
        and (groups := run.params.get("circuits.statistics.groups"))
        not in (None, ["calculation", "language"])
    ]
    text = short.to_string(na_rep="-", float_format="{:.3g}".format)
    return "\n".join(["Circuits: mean overlap of task pairs", text, *notes])


def _compare_compgen(runs: Sequence[RunSummary], out: Path) -> str:
    table = compgen_table(runs)
    write_table(out / "compgen.csv", table)
    scores = table.set_index(["task", "model", "run"]).astype(float)
    labels = [*(run.label for run in runs if "compgen" in run.metrics), _PUBLISHED]

    def by_run(task: str, model: str, pattern: str) -> pd.Series:
        return scores[pattern].reindex([(task, model, label) for label in labels])

    panels = {
        f"{task}, {display_name(pattern)}: exact match (%)": {
            "base": by_run(task, "base", pattern),
            "subnetwork": by_run(task, f"{display_name(pattern)} subnetwork", pattern),
        }
        for pattern in scores.columns.drop("test")
        for task in table["task"].unique()
    }
    _draw(panels, labels, len(labels) - 1, out / "compgen")
    text = scores.rename(columns=display_name).to_string(na_rep="-", float_format="{:.1f}".format)
    return f"Compositional generalisation: exact match in percent, mean over seeds\n{text}"


def write_comparison(runs: Sequence[RunSummary], out: Path) -> str:
    """Write the tables and figures into `out`, and return the tables as text."""
    parts = []
    for study, compare in (("circuits", _compare_circuits), ("compgen", _compare_compgen)):
        if any(study in run.metrics for run in runs):
            parts.append(compare(runs, out))
        else:  # What an earlier comparison left would pass for part of this one.
            for suffix in ("csv", "png", "svg"):
                (out / f"{study}.{suffix}").unlink(missing_ok=True)
    params = differing_params(runs)
    write_table(out / "params.csv", params)
    if not params.empty:
        parts.append(f"Params that differ\n{params.to_string(index=False, max_colwidth=40)}")
    elif len(runs) > 1:
        parts.append("No recorded params differ.")
    if unknown := [run.label for run in runs if not run.params]:
        parts.append(
            f"No params.yaml in {', '.join(unknown)}: other settings, and the groups, may differ too."
        )
    return "\n\n".join(parts)
