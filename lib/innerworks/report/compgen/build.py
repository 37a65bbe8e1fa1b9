"""The study's report: every figure and table that its results allow, and the list of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from innerworks.compgen.study.params import GRAMMAR
from innerworks.core.files import read_table, write_table
from innerworks.pipeline.record import RunRecord
from innerworks.report.compgen import categories, claims, summaries, sweep
from innerworks.report.compgen.figures import Results, drawings
from innerworks.report.contents import Item, write_contents
from innerworks.report.provenance import folder_reader
from innerworks.report.style import save

METRICS, PLOTS = Path("metrics/compgen"), Path("plots/compgen")
SOURCES = ("accuracy", "breakdown", "weights", "scrubbing", "sites", "loss", "corpus", "unknown_words")
LATER_SOURCES = ("categories", "claims", "sweep")
"""Runs of earlier releases lack these."""


def _has_built_in_corpus(root: Path, results: Results) -> bool:
    """By the run's record. Before there were records, only that corpus had sentences to test erasers on."""
    record = RunRecord.read(str(root), "compgen", folder_reader(root))
    if record and "compgen.corpus.source" in record.params:
        return record.params["compgen.corpus.source"] == GRAMMAR
    return "scrub_test" in set(results["unknown_words"]["split"])


def _spread(rows: pd.DataFrame) -> str:
    seeds = rows["seed"].nunique()
    return " One seed." if seeds == 1 else f" Mean and standard deviation of {seeds} seeds."


def build(root: str | Path = ".") -> None:
    """Read metrics/compgen under `root`, and write plots/compgen."""
    results = {
        name: read_table(root / METRICS / f"{name}.csv", text=("pattern", "split", "value"))
        for name in SOURCES
    }
    for name in LATER_SOURCES:
        file = root / METRICS / f"{name}.csv"
        text = (*claims.TEXT_COLUMNS, "category")
        results[name] = read_table(file, text=text) if file.exists() else pd.DataFrame()
    results["corpus"] = results["corpus"].astype({"value": float})
    spread = _spread(results["accuracy"])
    skipped = " The corpus has no labels, so concept scrubbing was skipped." * results["scrubbing"].empty
    items = []
    published = _has_built_in_corpus(Path(root), results)
    if not published:
        results["corpus"] = results["corpus"].query("corpus != 'published'")
    theirs = " The published models were trained on the authors' corpus at width 512 for 500 epochs."
    summarise: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
        "table2": partial(summaries.table2, published=published),
        "claims": claims.overview,
        "verdicts": claims.table,
        "budget": sweep.table,
        "categories": categories.table,
        "erasers": summaries.erasers,
        "corpus": summaries.corpus,
    }

    def table(stem: str, title: str, caption: str, source: str, section: str) -> None:
        if not results[source].empty:
            path = PLOTS / f"{stem}.csv"
            write_table(
                root / path, summarise[stem](results[source]) if stem in summarise else results[source]
            )
            sources = [(METRICS / f"{source}.csv").as_posix()]
            items.append(Item("table", title, caption, path.as_posix(), sources, section))

    table("claims", "The paper's claims", claims.OVERVIEW, "claims", "Results")
    table("verdicts", "How each verdict was reached", claims.CAPTION, "claims", "Results")
    table(
        "table2",
        "Table 2. Exact match of base models and subnetworks",
        f"In percent, at the last checkpoint.{theirs * published}{spread}{skipped}",
        "accuracy",
        "Results",
    )
    table(
        "categories",
        "Base models on whole sets",
        f"In percent. Unlike Table 2, this counts the sentences that masks learn from.{spread}",
        "categories",
        "Results",
    )
    for drawing in (*drawings(results), *sweep.drawings(results["sweep"])):
        if not drawing.rows.empty:
            stem, sources = PLOTS / drawing.stem, [(METRICS / f"{drawing.source}.csv").as_posix()]
            save(drawing.draw(drawing.rows), root / stem)
            caption = drawing.caption + _spread(drawing.rows)
            items.append(Item("figure", drawing.title, caption, stem.as_posix(), sources, drawing.section))
    table(
        "budget",
        "Exact match by the mask's budget",
        "Generalisation in percent, with test accuracy in brackets.",
        "sweep",
        "Controls",
    )
    table(
        "erasers",
        "What the erasers removed",
        "In the subnetworks, over sites, tasks and seeds. A label is left if it keeps over a tenth of its "
        "covariance with the activations.",
        "sites",
        "Controls",
    )
    table(
        "corpus",
        "The corpus" + " beside the authors' data" * published,
        "Mean length in tokens, and percentages of sentences by feature and by main clause.",
        "corpus",
        "Data",
    )
    results["unknown_words"] = results["unknown_words"].query("sentences_affected > 0")
    table(
        "unknown_words",
        "Words that training never showed",
        "A target with such a word cannot be matched.",
        "unknown_words",
        "Data",
    )
    write_contents(root / PLOTS, items)
