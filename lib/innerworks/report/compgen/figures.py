"""Figures 4 to 9 of the paper, and those of the controls."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import pandas as pd
from matplotlib.figure import Figure

from innerworks.analysis.compgen.published import COMPGEN_MASK_BUDGET
from innerworks.report.compgen import article, twins
from innerworks.report.compgen.charts import Chart, category_chart
from innerworks.report.compgen.names import WHOLE, display_name
from innerworks.report.compgen.summaries import named_curves

Results = Mapping[str, pd.DataFrame]

_FIRST_FIGURE = {"pp_iobj": 4, "pp_subj": 7}
"""The paper gives each pattern three figures: scrubbing, accuracy over training, scrubbing over training."""
_PATTERNS_PER_FIGURE = 6
_PATTERNS_IN_ARTICLE = 2
_ERASED = "Concept erased"
_GENERALISATION = "Generalisation (%)"


@dataclass(frozen=True)
class Drawing:
    """A figure that has yet to be drawn. One without rows is left out of the report."""

    stem: str
    title: str
    caption: str
    source: str
    draw: Callable[[pd.DataFrame], Figure]
    rows: pd.DataFrame
    section: str = article.MORE


def drawings(results: Results) -> Iterator[Drawing]:
    """Give every figure, in the order of the page. One with a row for many patterns is cut into several."""
    for drawing in _drawings(results):
        patterns = drawing.rows["pattern"].dropna().unique() if "pattern" in drawing.rows else []
        starts = range(0, len(patterns), _PATTERNS_PER_FIGURE)
        if len(starts) <= 1:
            yield drawing
            continue
        for number, start in enumerate(starts, start=1):
            own = drawing.rows["pattern"].isin(patterns[start : start + _PATTERNS_PER_FIGURE])
            yield replace(
                drawing,
                stem=drawing.stem + f"_{number}" * (number > 1),
                title=f"{drawing.title} ({number} of {len(starts)})",
                rows=drawing.rows[own | drawing.rows["pattern"].isna()],
            )


def _drawings(results: Results) -> Iterator[Drawing]:
    whole = results.get("categories", pd.DataFrame())
    if len(whole) and WHOLE in set(whole["category"]):
        yield Drawing(
            "by_category",
            "The whole generalisation set, by category",
            "The last base model on every generalisation sentence. A dashed line is the mean over them all. "
            "Semantic match ignores the order of conjuncts and the numbers given to variables.",
            "categories",
            category_chart,
            whole,
            article.GENERALISES,
        )
    for number, pattern in enumerate(results["accuracy"]["pattern"].dropna().unique()):
        for drawing in _paper(results, pattern):
            yield drawing if number < _PATTERNS_IN_ARTICLE else replace(drawing, section=article.MORE)
    yield from _twins(results.get("twins", pd.DataFrame()))
    yield from _breakdowns(results["breakdown"])
    yield Drawing(
        "loss",
        "Training loss",
        "Cross-entropy per target token of the base models, during training.",
        "loss",
        Chart("epoch", "model", "Epoch", "loss", "Loss", rows="model", top=None).lines,
        results["loss"].assign(model="base"),
    )
    sweep = results.get("sweep", pd.DataFrame())
    in_article = {"mask_controls": article.SUBNETWORKS, "placebos": article.ERASURE}
    for control in (*_mask_controls(results), *_erasure_controls(results), *_budgets(sweep)):
        yield replace(control, section=in_article.get(control.stem, article.CONTROLS))


def sample_note(results: Results, rows: pd.DataFrame) -> str:
    """Say if these rows were scored on fewer sentences than Table 2, since their numbers then differ."""
    accuracy = results["accuracy"]
    whole = accuracy["sentences"][accuracy["split"].isin([f"{p}.gen" for p in rows["pattern"].unique()])]
    if not (part := rows["sentences"].max()) < whole.max():
        return ""
    return (
        f" These scores are of the first {part:,} sentences, and those of Table 2 of {whole.max():,}, so the "
        "same model can differ a little between the two."
    )


def _of_pattern(rows: pd.DataFrame, pattern: str) -> pd.DataFrame:
    """A pattern's masks and the base model, with `split` as test, gen or wrong."""
    splits = {"test": "test", f"{pattern}.gen": "gen", f"{pattern}.wrong": "wrong"}
    rows = rows[(rows["pattern"].isna() | (rows["pattern"] == pattern)) & rows["split"].isin(splits)]
    return rows.assign(pattern=pattern, split=rows["split"].map(splits))


def _by_pattern(rows: pd.DataFrame) -> pd.DataFrame:
    patterns = rows["pattern"].dropna().unique()
    return pd.concat([_of_pattern(rows, pattern) for pattern in patterns]) if len(patterns) else rows.iloc[:0]


def _paper(results: Results, pattern: str) -> Iterator[Drawing]:
    def figure(offset: int, stem: str, title: str) -> tuple[str, str]:
        number = f"Figure {_FIRST_FIGURE[pattern] + offset}. " if pattern in _FIRST_FIGURE else ""
        return f"{stem}_{pattern}", f"{number}{display_name(pattern)}: {title}"

    scrubbed = results["scrubbing"].query("pattern == @pattern and method == 'leace'")
    yield Drawing(
        *figure(0, "scrubbing", "concept scrubbing"),
        "Exact match on generalisation sentences after erasing one kind of label from the encoder, such as "
        "constituency (const.) or dependency (dep.): all of it, or only modification by a PP (mod) "
        "or a relative clause (rc), in one position or in any." + sample_note(results, scrubbed),
        "scrubbing",
        Chart("concept", "model", _ERASED, "gen", _GENERALISATION).bars,
        scrubbed[scrubbed["progress"] == 1],
        article.ERASURE,
    )
    accuracy = _of_pattern(results["accuracy"], pattern).query("model in ('base', 'subnetwork')")
    if accuracy["progress"].nunique() == 1:
        return
    yield Drawing(
        *figure(1, "dynamics", "accuracy over training"),
        "The base model at each checkpoint, and a subnetwork found in that checkpoint.",
        "accuracy",
        Chart("epoch", "line", "Epoch").lines,
        accuracy.assign(
            line=accuracy["model"].map(display_name) + ", " + accuracy["split"].map(display_name).str.lower()
        ),
        article.TRAINING,
    )
    subnetworks = scrubbed[scrubbed["model"] == "subnetwork"]
    kinds = [
        subnetworks.assign(kind=kind, line=subnetworks["concept"].str.removeprefix(f"{kind}."))
        for kind in subnetworks["concept"].str.extract(r"^([^.]+)\.")[0].dropna().unique()
    ]
    rows = pd.concat(kinds).query("not line.str.contains('.', regex=False)") if kinds else subnetworks
    yield Drawing(
        *figure(2, "scrubbing_dynamics", "scrubbing over training"),
        "The subnetwork of each checkpoint on generalisation sentences. Each line is a concept erased.",
        "scrubbing",
        Chart("epoch", "line", "Epoch", "gen", _GENERALISATION, rows="kind").lines,
        rows,
        article.TRAINING,
    )


def _twins(curves: pd.DataFrame) -> Iterator[Drawing]:
    for method, (stem, title, caption) in twins.FIGURES.items() if len(curves) else ():
        rows = curves.query("method == @method and group == 'missed' and step > 0")
        section = article.TWINS if method == "mean" else article.CONTROLS
        yield Drawing(stem, title, caption, "twins", twins.chart, rows, section)


def _breakdowns(breakdown: pd.DataFrame) -> Iterator[Drawing]:
    rows = _by_pattern(breakdown).query("split == 'gen'")
    axes = {"construction": "Construction", "pp_depth": "PP depth", "length": "Source tokens, from"}
    for by, label in axes.items():
        part = rows[rows["by"] == by]
        if part["value"].nunique() > 1:
            yield Drawing(
                f"by_{by}",
                f"Generalisation by {by.replace('pp_', 'PP ')}",
                "Exact match of the last checkpoint. The source table gives each group's size.",
                "breakdown",
                Chart("value", "model", label).bars,
                part,
            )


def _mask_controls(results: Results) -> Iterator[Drawing]:
    last = _by_pattern(results["accuracy"]).query("progress == 1")
    if not last["model"].isin(["base", "subnetwork"]).all():
        yield Drawing(
            "mask_controls",
            "What else a mask can do",
            "Beside the base model and its subnetwork stand the controls that this run has: masks on "
            "untrained (random) layers, masks towards the wrong rule, and masks that also see training "
            "sentences (mixed). If either of the first two succeeds, a good subnetwork does not show that "
            "the model already held the rule.",
            "accuracy",
            Chart("model", "split", "").bars,
            last,
        )
    weights = results["weights"].query("model == 'subnetwork'")
    short = {"attention": "self", "cross_attention": "cross", "feed_forward": "FF"}
    places = [
        f"{stack[:3]} {layer}\n{short[module]}"
        for stack, layer, module in weights[["stack", "layer", "module"]].to_numpy()
    ]
    yield Drawing(
        "weights_kept",
        "Weights that the subnetworks keep",
        "By encoder or decoder layer, and by module: self-attention, cross-attention and feed-forward.",
        "weights",
        Chart("place", "model", "", "share", "Kept (%)").bars,
        weights.assign(place=places, share=100 * weights["kept"] / weights["weights"]).sort_values(
            ["stack"], ascending=False, kind="stable"
        ),
    )


def _erasure_controls(results: Results) -> Iterator[Drawing]:
    last = results["scrubbing"].query("model == 'subnetwork' and progress == 1")
    random = last[last["method"].isin(["leace", "random_orthogonal", "random_whitened"])]
    if random["method"].nunique() > 1:
        yield Drawing(
            "random_erasure",
            "Erasure against random erasure of equal rank",
            "The subnetwork on generalisation sentences. Only what LEACE costs beyond the random erasers "
            "can be put down to the concept.",
            "scrubbing",
            Chart("concept", "method", _ERASED, "gen", _GENERALISATION).bars,
            random,
        )
    placebos = last[
        last["method"].isin(["leace", "random_whitened", "placebo_word", "placebo_position", "balanced"])
    ]
    placebos = placebos[~placebos["concept"].astype(str).str.contains(r"\.(?:dobj-)?(?:mod|rc)$")]
    if placebos["method"].eq("balanced").any():
        yield Drawing(
            "placebos",
            "Erasure against its placebos",
            "The subnetwork on generalisation sentences, without all labels of a kind or those of the "
            "held-out phrase. A placebo needs no parse, so harm that it does too cannot be put down to "
            "syntax. The balanced erasure spares what the placebos erase.",
            "scrubbing",
            Chart("concept", "method", _ERASED, "gen", _GENERALISATION).bars,
            placebos,
        )
    yield Drawing(
        "erasure_in_distribution",
        "In-distribution accuracy after erasure",
        "The subnetwork on test sentences. A fall for a held-out position, which no test sentence uses, is "
        "damage beyond the concept.",
        "scrubbing",
        Chart("concept", "method", _ERASED, "test", "Test (%)").bars,
        random,
    )
    rivals = last[last["method"].isin(["leace", "default_svd_tol", "training_mode"])]
    withdrawn = (
        " This run's scores in training mode are withdrawn, since its gates replayed the draws that they "
        "were fitted on. Run the study again to get them."
    ) * bool(rivals["withdrawn"].any())
    if rivals["method"].nunique() > 1:
        yield Drawing(
            "rival_explanations",
            "Two other ways to get a remainder",
            "The subnetwork on generalisation sentences after exact erasure; with concept-erasure's default "
            "tolerance, which can leave a rare label in place; and with sampled gates and training's "
            f"dropout, if any, left on.{withdrawn}",
            "scrubbing",
            Chart("concept", "method", _ERASED, "gen", _GENERALISATION).bars,
            rivals.query("not withdrawn"),
        )
    sites = results["sites"].query("model == 'subnetwork' and method == 'leace'")
    keys = ["task", "seed", "pattern", "concept"]
    probes = sites.groupby(keys, sort=False, as_index=False)[["probe_before", "probe_after"]].mean()
    yield Drawing(
        "probes",
        "A linear probe before and after erasure",
        "Area under the ROC curve in the subnetwork, on sentences that the erasers never saw: the mean over "
        "labels and sites. 0.5 is chance.",
        "sites",
        Chart("concept", "when", _ERASED, "area", "Probe AUC", top=1).bars,
        probes.melt(keys, var_name="when", value_name="area").dropna(),
    )


def _budget_chart(rows: pd.DataFrame) -> Figure:
    long = rows.melt(["task", "seed", "line", "budget"], ["gen", "test"], "split", "exact_match")
    chart = Chart("budget", "line", "Budget: the learning rate summed over the steps", rows="split")
    figure = chart.lines(long)
    for axes in figure.axes:
        axes.axvline(COMPGEN_MASK_BUDGET, color="grey", linewidth=0.8, linestyle="--")
        axes.annotate(" paper", (COMPGEN_MASK_BUDGET, 104), color="grey", size=7.5)
    return figure


def _budgets(sweep: pd.DataFrame) -> Iterator[Drawing]:
    for pattern, rows in () if sweep.empty else named_curves(sweep).groupby("pattern", sort=False):
        yield Drawing(
            f"budget_{pattern}",
            f"{display_name(pattern)}: what a mask learns, by its budget",
            "A mask's budget is its learning rate summed over its steps. Each line is one mask, scored as it "
            "learns at a constant rate, and lambda is the penalty on kept weights. The wrong rule's "
            "generalisation is scored on its own targets. The dashed line is the paper's budget, "
            f"{COMPGEN_MASK_BUDGET}. A rule that the model holds should be learned sooner than a wrong one.",
            "sweep",
            _budget_chart,
            rows,
        )
