"""Step 5: the study's tidy tables, put together from those of each task and seed, and its headline."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from innerworks.analysis.compgen.verdicts import judge_claims
from innerworks.compgen.study.layout import (
    BASE,
    CORPUS,
    FINAL,
    METRICS,
    SUBNETWORK,
    Cell,
    corpus_origin,
    origins,
)
from innerworks.compgen.study.params import CompgenFile, CompgenParams
from innerworks.core.files import read_json, read_table, write_metrics, write_table, write_text
from innerworks.pipeline.leftovers import set_aside
from innerworks.pipeline.record import RunRecord, environments, flatten

_KEYS = "task seed model pattern progress epoch"
COLUMNS = {
    "accuracy": f"{_KEYS} split sentences exact_match order_invariant",
    "breakdown": "task seed model pattern split by value sentences exact_match order_invariant",
    "categories": "task seed category sentences exact_match order_invariant semantic_match",
    "weights": "task seed model pattern stack layer module weights kept",
    "scrubbing": f"{_KEYS} concept method sentences gen test withdrawn",
    "sites": "task seed model pattern concept method site rank cross_covariance_before "
    "cross_covariance_after labels_left probe_before probe_after",
}
"""A table keeps its columns even where the corpus or the switches leave it without rows."""

_OPTIONAL = {
    "sweep": (
        "sweep",
        "sweep.csv",
        "model pattern varied penalty learning_rate batch_size steps budget sentences "
        "validation gen test kept",
    ),
    "twins": ("curves", "curves.csv", "pattern model rule method step group sentences exact_match"),
    "twin_proofs": ("twins", "proofs.csv", "model mask split rule sentences exact_match"),
}
"""The tables to which only some cells add: the cell's folder and the file in it, and that file's columns."""
WHOLE = "whole-gen"
"""The `category` of the mean. No generalisation set has a hyphen in its name."""
_TEXT = ("value",)


def _collect(name: str, cells: Sequence[Cell], epochs: float) -> pd.DataFrame:
    """Join one table over all cells. Weights are summed per module, and sites are the last checkpoint's."""
    columns = COLUMNS[name].split()
    parts = [
        read_table(cell.results / f"{name}.csv", text=_TEXT).assign(task=cell.task, seed=cell.seed)
        for cell in cells
        if name in read_json(cell.results / "tables.json", "compgen-tables")["tables"]
    ]
    if not parts:
        return pd.DataFrame(columns=columns)
    table = pd.concat(parts, ignore_index=True)
    if "progress" not in columns:
        table = table[table["progress"] == FINAL]
    table = table.assign(epoch=table["progress"] * epochs).reindex(columns=columns)
    return table.groupby(columns[:-2], sort=False, as_index=False).sum() if name == "weights" else table


def _losses(cells: Sequence[Cell], points: int = 100) -> pd.DataFrame:
    """Gather the training loss, averaged down to at most so many points a model."""
    parts = []
    for cell in cells:
        curve = read_table(cell.models / "loss.csv")
        curve = curve.groupby(curve.index * points // len(curve)).agg({"epoch": "last", "loss": "mean"})
        parts.append(curve.assign(task=cell.task, seed=cell.seed))
    return pd.concat(parts)[["task", "seed", "epoch", "loss"]]


def _collect_optional(name: str, cells: Sequence[Cell]) -> pd.DataFrame:
    """Join one table over the cells that have it."""
    folder, file_name, own_columns = _OPTIONAL[name]
    columns = ["task", "seed", *own_columns.split()]
    parts = [
        read_table(file, text=_TEXT).assign(task=cell.task, seed=cell.seed)
        for cell in cells
        if (file := getattr(cell, folder) / file_name).exists()
    ]
    return pd.concat(parts)[columns] if parts else pd.DataFrame(columns=columns)


def with_means(categories: pd.DataFrame) -> pd.DataFrame:
    """Add to `categories` each model's mean over all generalisation sentences, which papers publish."""
    held_out = categories[categories["category"] != "test"]
    if held_out.empty:
        return categories
    measures = categories.columns.drop(["task", "seed", "category", "sentences"])
    weighted = held_out.assign(**{name: held_out[name] * held_out["sentences"] for name in measures})
    sums = weighted.groupby(["task", "seed"], sort=False)[["sentences", *measures]].sum(min_count=1)
    means = sums.assign(category=WHOLE, **{name: sums[name] / sums["sentences"] for name in measures})
    return pd.concat([categories, means.reset_index()], ignore_index=True)


def headline(accuracy: pd.DataFrame) -> dict[str, Any]:
    """Give Table 2 as nested keys: exact match in percent, the mean over seeds."""
    metrics: dict[str, Any] = {}
    last = accuracy[(accuracy["progress"] == FINAL) & accuracy["model"].isin([BASE, SUBNETWORK])]
    last = last.astype({"pattern": "string"}).fillna({"pattern": ""})
    means = last.groupby(["task", "pattern", "split"], sort=False)["exact_match"].mean()
    for task, pattern, split, value in means.reset_index().itertuples(index=False):
        if split == "test" or split.endswith(".gen"):
            model, key = (f"{pattern}_sub", split.split(".")[-1]) if pattern else (BASE, split.split(".")[0])
            metrics.setdefault(task, {}).setdefault(model, {})[key] = round(value, 2)
    return metrics


def add_to_headline(metrics: dict[str, Any], categories: pd.DataFrame) -> None:
    """Put each task's exact match on the whole set, over the seeds, among its base model's metrics."""
    for task, seeds in categories[categories["category"] == WHOLE].groupby("task"):
        metrics[str(task)][BASE][WHOLE] = round(float(seeds["exact_match"].mean()), 2)


def _cells(params: CompgenParams, root: str | Path = ".") -> list[Cell]:
    return [Cell(task, seed, root) for task in params.tasks for seed in params.seeds]


def _folders(cells: Sequence[Cell]) -> list[tuple[str, Path]]:
    """Each step, with the folder that it wrote for each cell."""
    steps = {"training": "models", "masks": "masks", "scoring": "results", "sweep": "sweep"}
    steps |= {"twins": "twins", "curves": "curves"}
    return [(step, getattr(cell, folder)) for cell in cells for step, folder in steps.items()]


def set_aside_removed_cells(params: CompgenFile) -> None:
    """Leave only the current tasks and seeds in the folders on which the tables depend."""
    wanted = {folder for _, folder in _folders(_cells(params.compgen))}
    set_aside(sorted({folder.parent for folder in wanted}), wanted, params)


def summarise(
    params: CompgenParams, root: str | Path = ".", origin: RunRecord | None = None
) -> dict[str, Any]:
    """Gather the results of every task and seed, and write the tables and the record to `metrics/`.

    Args:
        params: The `compgen` section of params.yaml.
        root: The folder that holds the run's `data/` and `models/`, and gets `metrics/`.
        origin: The params, data and code that the pipeline traced. Without it, `params` are recorded.

    Returns:
        The headline metrics: exact match in percent by task, model and split.
    """
    cells = _cells(params, root)
    if origin is None:  # without DVC, nothing else notices files that other params gave
        for made in (made for cell in cells for made in origins(params, cell)):
            made.check()
    tables = {name: _collect(name, cells, params.train.epochs) for name in COLUMNS} | {"loss": _losses(cells)}
    tables |= {name: _collect_optional(name, cells) for name in _OPTIONAL}
    tables["claims"] = judge_claims(*(tables[n] for n in ("accuracy", "scrubbing", "twins", "twin_proofs")))
    tables["categories"] = with_means(tables["categories"])
    for name, table in tables.items():
        write_table(root / METRICS / f"{name}.csv", table)
    corpus = root / CORPUS
    copied = (corpus / "corpus.csv", corpus / "unknown_words.csv", cells[0].models / "environment.json")
    for file in copied:
        write_text(root / METRICS / file.name, file.read_text(encoding="utf-8"))
    metrics = headline(tables["accuracy"])
    add_to_headline(metrics, tables["categories"])
    write_metrics(root / METRICS.with_suffix(".json"), "compgen", metrics)
    own = corpus_origin(params, root).recorded_inputs()
    record = replace(
        origin or RunRecord(flatten(params.model_dump(exclude_unset=True), "compgen."), inputs=own),
        environment=environments((step, folder / "environment.json") for step, folder in _folders(cells)),
    )
    record.seal(root / METRICS, [*(f"{name}.csv" for name in tables), *(file.name for file in copied)])
    return metrics
