"""The table `claims` in words. It keeps measures, controls and reasons in shorthand, which is read here."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from innerworks.report.article import FAILS, HOLDS, MOOT, Verdict
from innerworks.report.compgen.names import display_name, task_name
from innerworks.report.prose import capital, joined

Row = Mapping[Any, Any]

_WITHOUT_SYNTAX = {
    "random erasure - unerased / 2": "random erasure",
    "word placebo - unerased / 2": "erasing what the word predicts",
    "position placebo - unerased / 2": "erasing what word and position predict",
}
_MEASURES = {
    "base test - gen": "the base model's fall from test to generalisation sentences",
    "subnetwork - base gen": "the subnetwork's gain over the base model",
    "base - subnetwork test": "what the subnetwork loses on test sentences",
    r"left without (\w+)\.all": r"the score left after erasing all \1",
    r"left without (\w+)\.(\S+)": r"the score left after erasing \2 \1",
    r"gain without (\w+)\.(\S+)": r"the gain from erasing \2 \1",
    "left early": "the score that this erasure leaves early in training",
    "left early - at the end": "the fall of that score from then to the end",
    "base gen at the end - early": "the base model's rise from early in training to the end",
    "subnetwork gen at the end - early": "the subnetwork's rise from early in training to the end",
    "base test": "the base model's score on test sentences",
    "early base test": "the base model's test score early in training",
    "unerased": "the subnetwork's score before any erasure",
    "early unerased": "the early subnetwork's score before any erasure",
    "wrong rule": "the score of a mask that is trained towards the wrong rule",
    "untrained layers": "the score of a mask on untrained layers",
    "base curve - midpoint of the twins": "the lead of the base model's curve over its twins' midpoint",
    "negative twin's own rule": "the negative twin's score on the backwards rule",
    "planted mask": "the planted twin's score under its mask",
    "planted mask - other mask": "the lead of the planted mask over another random one",
    "planted mask - no mask": "the lead of the planted mask over the whole planted twin",
    "sham curve - base curve": "the lead of the sham twin's learning curve over the base model's",
    "planted curve - negative curve": "the lead of the planted twin's learning curve over the negative's",
    "word placebo - erased": "the harm of this erasure beyond that of its word placebo",
    "random - balanced erasure": "the harm of the balanced erasure beyond that of a random one",
} | {
    name: f"the score after {words}, less half of that before any" for name, words in _WITHOUT_SYNTAX.items()
}
_WORRIES = {
    "base test >": "the model may not have learned the task",
    "early base test >": "any rise may only be the model learning the task",
    "unerased >": "there may be too little for an erasure to take away",
    "early unerased >": "there may be too little for an erasure to take away",
    "unerased <": "there may be no room for a gain",
    "wrong rule <": "a mask may teach a rule, and not find it",
    "untrained layers <": "a mask may do well with no learned syntax at all",
    "subnetwork - base gen >": "there may be no better subnetwork to speak of",
    "left early >": "there may be no remainder to follow",
    "left without constituency.iobj-mod >": "there may be no remainder to follow",
    "negative twin's own rule >": "it may be slow only because it learned little",
    "planted mask >": "the planted twin may hold no subnetwork",
    "planted mask - other mask >": "the planted twin may hold no particular subnetwork",
    "planted mask - no mask >": "the planted twin may simply have learned the rule",
    "sham curve - base curve <": "the planted twin may be quick only because it has seen such sentences",
    "planted curve - negative curve >": "the curves may not tell the known cases apart",
}
"""By a control's measure and side: what could be so if it is not met."""


class _Bounded(NamedTuple):
    """A measure as the table writes it, such as "wrong rule < 10", and its value."""

    name: str
    side: str
    bound: str
    value: float

    @classmethod
    def of(cls, text: str, value: float) -> "_Bounded":
        name, side, bound = text.rsplit(" ", 2)
        return cls(name, side, bound, value)

    @property
    def words(self) -> str:
        return _in_words(self.name)

    @property
    def wanted(self) -> str:
        return f"{'over' if self.side == '>' else 'under'} {self.bound}"


def _in_words(name: str) -> str:
    matches = ((re.fullmatch(pattern, name), words) for pattern, words in _MEASURES.items())
    return next((found.expand(words) for found, words in matches if found), name)


def _controls(row: Row) -> list[_Bounded]:
    texts = [] if pd.isna(row["control"]) else row["control"].split("; ")
    return [_Bounded.of(text, float(value)) for text, value in (t.rsplit(": ", 1) for t in texts)]


def _unmet(control: _Bounded, *, near: bool, moot: bool) -> str:
    if erasure := _WITHOUT_SYNTAX.get(control.name):
        cost = "about half" if near else "over half"
        return f"{capital(erasure)} already costs {cost} of the score."
    state = f"too uncertain to count as {control.wanted}" if near else f"where it should be {control.wanted}"
    worry = _WORRIES.get(f"{control.name} {control.side}", "")
    worry = worry.replace("may be", "is") if moot else worry
    return f"{capital(control.words)} is {control.value:z.1f}, {state}." + f" So {worry}." * bool(worry)


def _obstacles(row: Row) -> Iterator[str]:
    """Say what keeps the controls from being met. The claim's own measure has its sentence already."""
    own = _Bounded.of(row["measure"], row["ours"]).name
    controls = {(control.name, control.bound): control for control in _controls(row)}
    obstacles = [] if pd.isna(row["reason"]) or not row["reason"] else row["reason"].split("; ")
    if "midpoint of the twins was not measured" in "".join(obstacles):
        yield "That takes a negative and a planted twin, which this run lacks for the task."
        return
    for obstacle in obstacles:
        missing = re.fullmatch(r"(.*) was not measured", obstacle)
        missed = re.fullmatch(r"(.*) is (too near|below|above) (\S+)", obstacle)
        if missing and missing[1] != own:
            yield f"This run lacks a control: {_in_words(missing[1])}."
        elif missed and (control := controls.get((missed[1], missed[3]))):
            yield _unmet(control, near=missed[2] == "too near", moot=row["verdict"] == MOOT)
        elif not missing and not missed:
            yield f"{capital(obstacle)}."
    if any(obstacle.startswith(f"{name} is") for obstacle in obstacles for name in _WITHOUT_SYNTAX):
        yield "So no loss can be put down to the concept."


def interval_in_words(row: Row) -> str:
    """Give a claim's interval, cut to the values that a score, or a difference of two, can take."""
    is_difference = " - " in row["measure"] or row["measure"].startswith("gain")
    return f"{max(row['low'], -100 * is_difference):z.1f} to {min(row['high'], 100):z.1f}"


def _measured(row: Row) -> str:
    measure = _Bounded.of(row["measure"], row["ours"])
    if pd.isna(measure.value):
        return f"This run did not measure {measure.words}."
    unclear = row["low"] <= float(measure.bound) <= row["high"]
    published = (
        "" if pd.isna(row["published"]) or not row["published"] else f" (in the paper: {row['published']})"
    )
    return (
        f"{capital(measure.words)} is {measure.value:z.1f} points{published}, with a 90% interval of "
        f"{interval_in_words(row)}. The claim needs {measure.wanted}"
        + ", which the interval leaves open" * bool(unclear)
        + "."
    )


def measure_in_words(row: Row) -> str:
    """Name a claim's measure, with the side of the bound on which the claim needs it."""
    measure = _Bounded.of(row["measure"], row["ours"])
    return f"{capital(measure.words)}: {measure.wanted}"


def controls_in_words(row: Row) -> str:
    """List a claim's controls, each with its value and what it should be."""
    return joined(*(f"{capital(c.words)}: {c.value:z.1f} (should be {c.wanted})." for c in _controls(row)))


def verdict(row: Row) -> Verdict:
    """Put a row of the table `claims` into words."""
    met = "Its controls are met." * (row["verdict"] in (HOLDS, FAILS) and bool(_controls(row)))
    return Verdict(
        f"Claim {row['claim']}. {row['text']}",
        row["verdict"],
        joined(_measured(row), *_obstacles(row), met),
        f"{capital(task_name(row['task']))}, {display_name(row['pattern'])}",
    )
