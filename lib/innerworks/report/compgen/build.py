"""The study's report: every figure and table that its results allow, and the list of them."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from innerworks.compgen.study.params import GRAMMAR
from innerworks.core.files import read_table
from innerworks.report.compgen import article, summaries, twins
from innerworks.report.compgen.figures import Results, drawings, sample_note
from innerworks.report.contents import Item, write_contents
from innerworks.report.provenance import folder_reader, read_record
from innerworks.report.style import save
from innerworks.report.tables import write_for_reading

METRICS, PLOTS = Path("metrics/compgen"), Path("plots/compgen")
_SOURCES = ("accuracy", "breakdown", "weights", "scrubbing", "sites", "loss", "corpus", "unknown_words")
_LATER_SOURCES = ("categories", "claims", "sweep", "twins", "twin_proofs")
"""Runs of earlier releases lack these."""
_ONE_SEED = (  # from docs/concepts/reproducibility.md
    " In reruns of the default study, another seed or processor moved a base model's generalisation by up to "
    "20 points, and a subnetwork's by up to 40."
)
_CLAIMS_CAPTION = (
    "Each verdict with its measure, in points of exact match. The next table defines the measures, and gives "
    "the controls."
)
_VERDICTS_CAPTION = (
    "In points of exact match, with the standard deviation over seeds and the 90% interval, which includes "
    "the sentences' sampling error. A claim holds if its interval lies wholly on the claimed side of the "
    "bound, and fails if wholly on the other, but only where every control is met in the same way. It does "
    "not apply if a premise is clearly false, and all else cannot be told. A verdict is about this run's "
    "models, and with one seed about that one model."
)


def _has_built_in_corpus(params: Mapping[str, Any], results: Results) -> bool:
    """By the run's params. Where they are not known, only that corpus has sentences to test erasers on."""
    if "compgen.corpus.source" in params:
        return params["compgen.corpus.source"] == GRAMMAR
    return "scrub_test" in set(results["unknown_words"]["split"])


def _spread(rows: pd.DataFrame) -> str:
    seeds = rows["seed"].nunique()
    return " One seed." if seeds == 1 else f" Mean and standard deviation of {seeds} seeds."


def _read(folder: Path) -> dict[str, pd.DataFrame]:
    results = {name: read_table(folder / f"{name}.csv", text=("value",)) for name in _SOURCES}
    for name in _LATER_SOURCES:
        file = folder / f"{name}.csv"
        results[name] = read_table(file, text=summaries.TEXT_COLUMNS) if file.exists() else pd.DataFrame()
    if results["scrubbing"].empty:  # a table without rows has no version, so it was not given this column
        results["scrubbing"] = results["scrubbing"].assign(withdrawn=False)
    results["corpus"] = results["corpus"].astype({"value": float})
    return results


def build(root: str | Path = ".") -> None:
    """Read metrics/compgen under `root`, and write plots/compgen."""
    results = _read(root / METRICS)
    params = read_record(str(root), "compgen", folder_reader(Path(root)), dict).params
    spread = _spread(results["accuracy"])
    skipped = " The corpus has no labels, so concept scrubbing was skipped." * results["scrubbing"].empty
    items = []
    published = _has_built_in_corpus(params, results)
    if not published:
        results["corpus"] = results["corpus"].query("corpus != 'published'")

    def table(stem: str, title: str, caption: str, source: str, summarise: Callable, section: str) -> None:
        if not results[source].empty:
            path, sources = PLOTS / f"{stem}.csv", [(METRICS / f"{source}.csv").as_posix()]
            write_for_reading(root / path, summarise(results[source]))
            items.append(Item("table", title, caption, path.as_posix(), sources, section))

    caption = "The published models were trained on the authors' own corpus. " * published
    caption += "What is found here is about this run's models."
    size = partial(summaries.size, params=params, published=published)
    table("size", "The size of this run", caption, "accuracy", size, article.SETUP)
    title = "Table 2. Exact match of base models and subnetworks"
    caption = f"In percent, at the last checkpoint.{spread}{skipped}"
    if published and results["accuracy"]["seed"].nunique() == 1:
        caption += _ONE_SEED
    if results["accuracy"]["order_invariant"].notna().any():
        caption += " Order-invariant match accepts the parts of a logical form in any order."
    table2 = partial(summaries.table2, published=published)
    table("table2", title, caption, "accuracy", table2, article.GENERALISES)

    for drawing in drawings(results):
        if not drawing.rows.empty:
            stem, sources = PLOTS / drawing.stem, [(METRICS / f"{drawing.source}.csv").as_posix()]
            save(drawing.draw(drawing.rows), root / stem)
            caption = drawing.caption + _spread(drawing.rows)
            items.append(Item("figure", drawing.title, caption, stem.as_posix(), sources, drawing.section))

    section = article.ALL_CLAIMS
    table("claims", "The paper's claims", _CLAIMS_CAPTION, "claims", summaries.claims_overview, section)
    title = "How each verdict was reached"
    table("verdicts", title, _VERDICTS_CAPTION, "claims", summaries.verdicts, section)
    caption = f"In percent. Unlike Table 2, this counts the sentences that masks learn from.{spread}"
    table(
        "categories", "Base models on whole sets", caption, "categories", summaries.categories, article.MORE
    )

    caption = (
        "On validation sentences, which no model learned from. The planted twin should score far higher "
        "under the planted mask than under another random one, or none. Both masks are just random to the "
        f"other models, so their rows show how far chance alone can move a score.{spread}"
    )
    table("twin_proofs", "What the twins can do", caption, "twin_proofs", twins.proofs, article.CONTROLS)
    caption = f"In percent. “Missed” sentences are those that no whole model gets right.{spread}"
    table(
        "twin_curves", "The learning curves in numbers", caption, "twins", twins.curve_means, article.CONTROLS
    )

    caption = "Generalisation in percent, with test accuracy in brackets."
    caption += "" if results["sweep"].empty else sample_note(results, results["sweep"])
    table("budget", "Exact match by the mask's budget", caption, "sweep", summaries.budget, article.CONTROLS)
    caption = (
        "In the subnetworks, over sites, tasks and seeds. A label is left if it keeps over a tenth of its "
        "covariance with the activations."
    )
    table("erasers", "What the erasers removed", caption, "sites", summaries.erasers, article.CONTROLS)

    title = "The corpus" + " beside the authors' data" * published
    caption = "Mean length in tokens, and percentages of sentences by feature and by main clause."
    table("corpus", title, caption, "corpus", summaries.corpus, article.DATA)
    results["unknown_words"] = results["unknown_words"].query("sentences_affected > 0")
    title, caption = "Words that training never showed", "A target with such a word cannot be matched."
    table("unknown_words", title, caption, "unknown_words", lambda rows: rows, article.DATA)
    article.article(results, params, built_in=published).save(root / PLOTS)
    write_contents(root / PLOTS, items)
