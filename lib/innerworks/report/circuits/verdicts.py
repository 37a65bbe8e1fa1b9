"""The table `claims` in words: each verdict with its reason, and the main ones as a conclusion."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from innerworks.report.article import FAILS, HOLDS, UNTOLD, Verdict
from innerworks.report.prose import capital, joined, p_is

Row = Mapping[Any, Any]

_CONCLUSIONS = {
    "1": (
        "the circuits of calculation tasks stand in for each other better than across groups",
        "the circuits of calculation tasks stand in for each other little or no better than across groups",
    ),
    "2": (
        "calculation circuits overlap more with each other than with language circuits",
        "calculation circuits overlap little or no more with each other than with language circuits",
    ),
    "9a": (
        "calculating brings circuits together, among tasks that use numbers alike",
        "calculating does little or nothing to bring circuits together, among tasks that use numbers alike",
    ),
    "10a": (
        "answering with a number brings circuits together, with or without calculation",
        "answering with a number does little or nothing to bring circuits together",
    ),
    "11a": (
        "calculation and grammar need different neurons",
        "calculation and grammar do not keep to separate neurons",
    ),
    "11b": (
        "calculation tasks share more neurons with each other than with grammar",
        "calculation tasks share few or no more neurons with each other than with grammar",
    ),
    "12a": (
        "some neurons serve calculating a digit, and not copying one",
        "the neurons picked for calculating a digit are not both shared among such tasks and special to them",
    ),
    "12b": (
        "some neurons serve copying a digit, and not calculating one",
        "the neurons picked for copying a digit are not both shared among such tasks and special to them",
    ),
    "13a": (
        "tasks that answer from one alphabet share more neurons",
        "answering from one alphabet adds little or nothing to the neurons that tasks share",
    ),
    "13b": (
        "tasks with one template and operation share more neurons",
        "having one template and operation adds little or nothing to the neurons that tasks share",
    ),
    "13c": (
        "tasks share more neurons if both answer with a number, in any form",
        "answering with a number in another form adds little or nothing to the neurons that tasks share",
    ),
    "E1": (
        "arithmetic in digits and in words can use each other's circuits",
        "arithmetic in digits and in words need different circuits",
    ),
    "E2": (
        "calculating an expression and spelling it out use different circuits",
        "calculating an expression and spelling it out can use each other's circuits",
    ),
    "E3a": (
        "arithmetic and language can make little use of each other's circuits",
        "arithmetic and language can use each other's circuits",
    ),
}
"""For each claim that a section or the opening concludes with: what is so if it holds, and if it fails."""

_OBSTACLES = {
    r"too few of the tasks .*": "too few of the tasks that it compares were run and solved. With so few, the "
    "test could not show it, whatever the model did",
    r"the control (\w+) is off": r"it needs the control “\1”, which is off in this run",
    r"a cell of the matrix is undefined": "a cell that the test needs is undefined, as happens where a task "
    "has no gap or a circuit no edges",
    r"(\S+) is not solved": r"the model does not solve \1",
    r"(\S+) was not run": r"the task \1 was not run",
    r"(the circuit of .* of its own task)": r"\1, and it takes over 0.5 to judge others by it",
    r"(.* random .*)": r"\1, so the test cannot single out what the tasks themselves use",
}
_EFFECTS = {
    "faithfulness over its diagonal": "faithfulness, with each row divided by its diagonal,",
    "iou": "IoU",
    "necessity": "what a task loses without a circuit",
    "faithfulness_learned": "the faithfulness of learned circuits",
    "the share lost": "the share that one task loses without another's neurons",
}
_FACTORS = {
    "calculation": "calculating",
    "numbers": "answering with a number",
    "alphabet": "a common alphabet",
    "operation": "a common operation",
}


def measure_in_words(measure: str) -> str:
    """Name a claim's measure without its shorthand and its bound."""
    name = re.sub(r"(, among the crossed tasks)? [<>] [\d.]+$", "", measure)
    if effect := re.fullmatch(r"effect of (\w+) on (.*)", name):
        factor, matrix = effect.groups()
        return f"the effect of {_FACTORS.get(factor, factor)} on {_EFFECTS.get(matrix, matrix)}"
    if name.startswith("share of resamples"):
        return "the share of resamples of the pairs that give them such a cluster"
    if name.startswith("share lost without a task's own"):
        return "the excess of what a task loses to its own lesion over what it loses to the other side's"
    name = name.replace(" by columns", "").replace("ling tasks", "language tasks")
    name = name.replace("some pair with", "the best two circuits with")
    return f"the {name}," if "," in name else f"the {name}"


def _obstacles(reason: str) -> str:
    def in_words(obstacle: str) -> str:
        for pattern, words in _OBSTACLES.items():
            if found := re.fullmatch(pattern, obstacle):
                return found.expand(words)
        return obstacle

    return joined(*(f"{capital(in_words(obstacle))}." for obstacle in reason.split("; ")))


def _decision(row: Row) -> str:
    """Say what the two p values make of the measure."""
    measure, p_for, p_against = row["measure"], p_is(row["p_for"]), p_is(row["p_against"])
    if measure.startswith("effect of"):
        small = ", though too small to matter much" * bool(row["p_against"] <= 0.05)
        return {
            HOLDS: f"It is clearly above 0 ({p_for}){small}.",
            FAILS: f"An effect large enough to matter is ruled out ({p_against}).",
            UNTOLD: f"The test rules out neither an effect of 0 ({p_for}) nor one large enough to matter "
            f"({p_against}).",
        }[row["verdict"]]
    if bound := re.search(r"([<>]) ([\d.]+)$", measure):
        claimed, other = ("above", "below") if bound[1] == ">" else ("below", "above")
        return {
            HOLDS: f"That is clearly {claimed} {bound[2]}, as claimed ({p_for}).",
            FAILS: f"That is clearly {other} {bound[2]}, and the claim needs it {claimed} ({p_against}).",
            UNTOLD: f"That is not clearly on either side of {bound[2]} ({p_for} for the claim).",
        }[row["verdict"]]
    if measure.startswith("share lost"):
        spared = "loses under a quarter as much"
        needs = (
            f"each side {spared} to the other's lesions as to its own"
            if row["claim"] == "11a"
            else f"the first kind needs these neurons more than random ones, and the other {spared}"
        )
        shown = {HOLDS: f"shown ({p_for})", FAILS: f"ruled out ({p_against})"}
        said = shown.get(row["verdict"], f"neither shown ({p_for}) nor ruled out ({p_against})")
        return f"The claim requires that {needs}. That is {said}."
    shares = {HOLDS: "at least 0.95", FAILS: "at most 0.05", UNTOLD: "too far from both 0 and 1"}
    return f"That is {shares[row['verdict']]}." if measure.startswith("share of resamples") else ""


def _published(text: Any) -> str:
    if pd.isna(text) or text in ("not asked", "a figure"):
        return ""
    if judged := re.fullmatch(r"(.*); of (\d+) models, (.*)", text):
        return f"The paper's {judged[2]} models have {judged[1]}, and by our rule the claim {judged[3]}."
    return f"The paper's models have {text}."


def reason(row: Row) -> str:
    """Say why a row of the table `claims` has its verdict."""
    if pd.isna(row["ours"]):
        return _obstacles(row["reason"])
    interval = "" if pd.isna(row["low"]) else f" (90% interval {row['low']:z.2f} to {row['high']:z.2f})"
    measured = f"{capital(measure_in_words(row['measure']))} is {row['ours']:z.2f}{interval}"
    measured += f", over {row['tasks']:.0f} tasks." if row["measure"].startswith("effect of") else "."
    # Only there can an interval, which is not corrected, seem to contradict the verdict.
    corrected = row["verdict"] == UNTOLD and not row["primary"] and pd.notna(row["low"])
    note = "Unlike the interval, p is corrected for the number of claims." * bool(corrected)
    return joined(measured, _decision(row), note, _published(row["published"]))


def verdict(row: Row) -> Verdict:
    """Put a row of the table `claims` into words."""
    whose = "Our claim" if row["published"] == "not asked" else "Claim"
    return Verdict(f"{whose} {row['claim']}. {row['text']}", row["verdict"], reason(row))


def conclusion(outcomes: Mapping[str, str], numbers: Iterable[str]) -> str:
    """State what is so of these claims, where they were judged, and then up to two that cannot be told.

    Args:
        outcomes: The verdict on each of the run's claims, by its number.
        numbers: The claims to speak of.
    """
    judged = {number: outcomes[number] for number in numbers if number in outcomes}
    told = [f"{capital(_CONCLUSIONS[n][said == FAILS])}." for n, said in judged.items() if said != UNTOLD]
    untold = [f"whether {_CONCLUSIONS[n][0]}" for n, said in judged.items() if said == UNTOLD]
    return joined(*told, f"This run cannot tell {', or '.join(untold[:2])}." * bool(untold))
