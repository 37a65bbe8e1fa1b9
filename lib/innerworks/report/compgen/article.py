"""The compgen study as an article: its opening, and its questions with this run's answers and verdicts."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from innerworks.report.article import FAILS, HOLDS, UNTOLD, Article, Section, Verdict
from innerworks.report.compgen.names import WHOLE, pattern_name, task_name
from innerworks.report.compgen.terms import abbreviations, terms
from innerworks.report.compgen.verdicts import verdict
from innerworks.report.prose import joined, listed, span

Results = Mapping[str, pd.DataFrame]

SETUP = "What was trained, and on what?"
GENERALISES = "Does the model handle new combinations?"
SUBNETWORKS = "Does a part of it do better?"
TWINS = "Did the model hold that part, or did the mask teach it?"
ERASURE = "Does that part rely on syntax?"
TRAINING = "When in training does this arise?"
FURTHER = "Further claims"

ALL_CLAIMS = "All claims, and how they are judged"
MORE = "More results"
CONTROLS = "Controls"
DATA = "The corpus"

_SECTION_OF_CLAIM = {"1": GENERALISES, "2": SUBNETWORKS, "5": TRAINING, "7": TRAINING}
_SECTION_OF_CLAIM |= dict.fromkeys("3468", ERASURE)
_OF_TWINS = "midpoint of the twins"  # in the measure of the claim that the twins judge
_VERDICTS = (
    "Each question below ends with the paper's claims about it, judged for each task and pattern. A claim "
    "holds or fails only if the evidence is clear and its controls are met, and else it cannot be told. It "
    "does not apply if it speaks of something that the run lacks. Claims 8a and 8b are our own. The "
    "details at the end list each claim's controls. "
    "Numbered tables and figures have the numbers of the paper's own."
)
_UNSETTLED = "This leaves most of the claims on its use of syntax open."


def _span(rows: pd.DataFrame, column: str = "exact_match") -> str:
    """The range of a score over tasks and patterns, each a mean over its seeds."""
    keys = [key for key in ("task", "pattern", "split", "concept") if key in rows]
    return span(rows.groupby(keys, dropna=False)[column].mean() / 100)


def _scores(results: Results, model: str, split: str) -> pd.DataFrame:
    """One kind of model at the last checkpoint, on the splits of this name or ending."""
    rows = results["accuracy"]
    return rows[(rows.model == model) & (rows.progress == 1) & (rows.split.str.split(".").str[-1] == split)]


def _trained(results: Results, params: Mapping[str, Any]) -> str:
    rows = results["accuracy"]
    tasks, seeds = listed(map(task_name, rows.task.unique())), rows.seed.nunique()
    layers, width = (params.get(f"compgen.architecture.{key}") for key in ("layers", "width"))
    size = f" of {layers} + {layers} layers and width {width}" if layers and width else ""
    from_seeds = f", from each of {seeds} seeds" * (seeds > 1)
    each = "each of " * (rows.task.nunique() > 1)
    return f"A Transformer{size} was trained for {each}{tasks}{from_seeds}."


def _generalises(results: Results) -> str:
    said = (
        f"The model gets {_span(_scores(results, 'base', 'test'))} of sentences like its training ones right"
    )
    held_out, whole = _scores(results, "base", "gen"), results["categories"]
    if not whole.empty and (whole.category == WHOLE).any():  # a corpus may have more sets than have masks
        whole = whole[whole.category == WHOLE]
        held_out = whole if held_out.empty or held_out.split.nunique() > 2 else held_out
    if held_out.empty:
        return f"{said}. The corpus has no generalisation set."
    return f"{said}, and {_span(held_out)} of those that combine familiar parts in a new way."


def _subnetworks(results: Results) -> str:
    if (found := _scores(results, "subnetwork", "gen")).empty:
        return ""
    said = f"With some weights switched off by a learned mask, it gets {_span(found)} of the new kind right."
    if (wrong := _scores(results, "wrong_rule", "wrong")).empty:
        return said
    return f"{said} A mask can also be trained to misread them, and then succeeds on {_span(wrong)}."


def _taught(results: Results) -> str:
    """Set the paper's measure of the base model beside that of the twin that cannot hold the rule."""
    if (rows := results.get("twins", pd.DataFrame())).empty:
        return ""
    rows = rows.query("rule == 'right' and method == 'rounded' and group == 'all' and step == step.max()")
    if (negative := rows[rows.model == "negative"]).empty:
        return ""
    base = rows[rows.model == "base"].merge(negative[["task", "pattern"]].drop_duplicates())
    return (
        "A high score need not mean that the model held the rule. In a second test, a mask reaches "
        f"{_span(negative)} in a twin that never saw the rule, and {_span(base)} in the model itself."
    )


def _twins(results: Results) -> str:
    if (rows := results.get("twins", pd.DataFrame())).empty:
        return ""
    rows = rows.query("rule == 'right' and method == 'mean' and group == 'missed' and step > 0")
    names = {"negative": "a twin that never saw the rule", "planted": "one that holds a subnetwork"}
    twins = [
        f"{_span(own)} in {name}" for model, name in names.items() if len(own := rows[rows.model == model])
    ]
    if not twins:
        return ""
    base = _span(rows[rows.model == "base"])
    return f"A mask's learning curve has a mean of {base} in the base model, against {listed(twins)}."


def _nearer_twin(results: Results) -> str:
    """Say which twin the base model is like, wherever that was told."""
    twins = {HOLDS: "a twin that was built to hold the rule", FAILS: "a twin that never saw the rule"}
    cases: dict[str, list[str]] = {}
    for row in results["claims"].to_dict("records"):
        if _OF_TWINS in row["measure"] and (twin := twins.get(row["verdict"])):
            cases.setdefault(twin, []).append(f"{pattern_name(row['pattern'])} in {task_name(row['task'])}")
    nearer = [f"For {listed(own)}, the mask learns more as it does in {twin}." for twin, own in cases.items()]
    return joined(*nearer)


def _erasure(results: Results, *, with_control: bool = False) -> str:
    """Speak of all syntax if that was erased, and else of whatever labels the corpus has."""
    rows = results["scrubbing"].query("model == 'subnetwork' and progress == 1")
    before, after = rows[rows.concept == "none"], rows[rows.concept != "none"]
    syntax = after[after.concept.isin(["constituency.all", "dependency.all"])]
    what, after = ("syntax", syntax) if len(syntax) else ("one kind of label", after)
    if (exact := after[after.method == "leace"]).empty or before.empty:
        return ""
    said = (
        f"When {what} is erased from its encoder, the masked model keeps a score of {_span(exact, 'gen')}"
        + f", where it had {_span(before[before.method == 'leace'], 'gen')}" * with_control
        + "."
    )
    controls = {
        "random_whitened": "as many random directions",
        "placebo_word": "only the part that each word predicts by itself",
    }
    rivals = {words: own for method, words in controls.items() if len(own := after[after.method == method])}
    return joined(said, *(f"Erasing {words} leaves {_span(own, 'gen')}." for words, own in rivals.items()))


def _training(results: Results) -> str:
    rows = results["accuracy"]
    if (first := rows.progress.min()) == 1:
        return ""
    rows = rows[rows.split.str.endswith(".gen")]
    changes = [
        f"{name} {_span(own[own.progress == first])} then, and {_span(own[own.progress == 1])} at the end."
        for model, name in {"base": "The base model scores", "subnetwork": "Its subnetworks score"}.items()
        if (own := rows[rows.model == model]).progress.eq(first).any()
    ]
    since = f"Generalisation is followed from {first:.0%} of the training on."
    return joined(since, *changes) if changes else ""


def _untold(verdicts: list[Verdict]) -> str:
    untold = sum(verdict.outcome == UNTOLD for verdict in verdicts)
    if 2 * untold <= len(verdicts):
        return ""
    which = "what is claimed" if untold == len(verdicts) else "most of what is claimed"
    return f"These scores do not settle {which} below. The verdicts say why."


def article(results: Results, params: Mapping[str, Any], *, built_in: bool) -> Article:
    """Put a run's tables into words.

    Args:
        results: The run's tables, by name.
        params: Its params under dotted keys, as far as they are known.
        built_in: Whether its corpus is the built-in one.
    """
    verdicts: dict[str, list[Verdict]] = {}
    for row in results["claims"].to_dict("records"):
        title = _SECTION_OF_CLAIM.get(re.sub(r"[a-z]$", "", row["claim"]), FURTHER)
        title = TWINS if _OF_TWINS in row["measure"] else title
        verdicts.setdefault(title, []).append(verdict(row))

    accuracy, trained = results["accuracy"], _trained(results, params)
    corpus = (
        "The sentences come from a grammar. In training, only direct objects have a prepositional phrase, as "
        "in “The friend broke a cup in the room”."
        if built_in
        else "The sentences come from a corpus of your own."
    )
    if built_in and (hints := params.get("compgen.corpus.hints")):
        corpus += f" As a hint, {hints:,} more have a relative clause on the subject or the indirect object."
    setup_terms = (
        terms("Base model")
        | abbreviations(accuracy.task.unique())
        | terms("Test and generalisation sentences")
        | abbreviations(accuracy.pattern.dropna().unique())
    )
    has_masks = not _scores(results, "subnetwork", "gen").empty
    wrong = ["Wrong rule"] * (not _scores(results, "wrong_rule", "wrong").empty or SUBNETWORKS in verdicts)
    curves = _twins(results)
    twins = ["Twins", "Learning curve"] * bool(curves or TWINS in verdicts)
    placebos = ["Placebo"] * bool(results["scrubbing"].method.eq("placebo_word").any())
    syntax = ["Constituency and dependency"] * bool(
        results["scrubbing"].concept.str.match("constituency|dependency").any()
    )
    taught, nearer = _taught(results), _nearer_twin(results)
    questions = [
        Section(SETUP, joined(trained, corpus), setup_terms),
        Section(GENERALISES, _generalises(results), terms("Exact match", *["Subnetwork"] * has_masks)),
        Section(SUBNETWORKS, _subnetworks(results), terms(*wrong)),
        Section(
            TWINS,
            joined(taught, nearer, curves) or "This run has no twins." * (TWINS in verdicts),
            terms(*twins),
        ),
        Section(
            ERASURE, _erasure(results, with_control=True), terms("Concept scrubbing", *syntax, *placebos)
        ),
        Section(
            TRAINING,
            _training(results) or "This run scored only its last checkpoint." * (TRAINING in verdicts),
            terms(*["Early in training"] * (TRAINING in verdicts)),
        ),
        Section(FURTHER),
    ]
    sections = [
        replace(section, verdicts=own, remark=_untold(own))
        for section in questions
        for own in [verdicts.get(section.title, [])]
    ]
    sections += [Section(title, appendix=True) for title in (ALL_CLAIMS, MORE, CONTROLS, DATA)]
    erasure = _erasure(results)
    opening = [
        joined(trained, _generalises(results)),
        _subnetworks(results),
        joined(taught, nearer),
        joined(erasure, _UNSETTLED * bool(erasure and _untold(verdicts.get(ERASURE, [])))),
    ]
    return Article(
        "Does a Transformer generalise compositionally?",
        [sentence for sentence in opening if sentence],
        _VERDICTS if verdicts else "This run has no verdicts on the paper's claims.",
        sections,
    )
