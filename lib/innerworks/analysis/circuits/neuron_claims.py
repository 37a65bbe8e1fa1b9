"""Our questions on neurons, and what lesions show. docs/concepts/circuits-verdicts.md has the rule."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from innerworks.analysis.circuits.claims import TOO_FEW, exact_evidence
from innerworks.analysis.circuits.crossing import Crossing, Relabellings
from innerworks.analysis.circuits.effects import NUMBERS, Contrast, Effects
from innerworks.analysis.circuits.intervals import Estimate
from innerworks.analysis.circuits.lesions import Lesions
from innerworks.analysis.circuits.verdicts import LEVEL, Claim, Evidence, EvidenceOrReason, judge
from innerworks.circuits.tasks.catalogue import TASKS
from innerworks.circuits.tasks.task import Task

NOT_RUN = "its tasks were not run"
_SPARED = 0.25
"""A task is spared if it loses less than this share of the loss that it is compared with."""
_NEEDED = 0.05
"""Neurons are needed if a task loses this much more of its gap without them than without random ones."""


def _calculates(task: Task) -> bool:
    return task.group == "calculation" and not task.crossed


def is_grammar(task: Task) -> bool:
    """Whether claims 11a and 11b count a task as grammar."""
    return task.group == "language" and task.numbers == "none" and not task.crossed


def _built_in(lesions: Lesions, kind: Callable[[Task], bool]) -> list[str]:
    return [task for task in lesions.findings.params.tasks if kind(TASKS[task])]


def _solved(lesions: Lesions, tasks: Sequence[str]) -> list[str]:
    solved = lesions.findings.competence.set_index("task").solved
    return [task for task in tasks if solved[task]]


def _sides(lesions: Lesions) -> tuple[list[int], list[int]] | str:
    """The rows of the solved calculation tasks and of the solved grammar tasks, or why they say nothing."""
    run = [_built_in(lesions, kind) for kind in (_calculates, is_grammar)]
    if not all(run):
        return NOT_RUN
    first, second = ([lesions.findings.tasks.index(t) for t in _solved(lesions, side)] for side in run)
    if min(len(first), len(second)) < 2:
        return "it takes two solved tasks of calculation, and two of grammar"
    return _uninformative(lesions, first) or _uninformative(lesions, second) or (first, second)


def _uninformative(lesions: Lesions, rows: Sequence[int]) -> str | None:
    """Why these tasks' lesions say nothing, if they do not: random neurons must spare them."""
    own = lesions.lost().value[rows, lesions.main, rows].mean()
    random = lesions.lost("random").value[0, lesions.main, rows].mean()
    if own - random > _NEEDED and random < _SPARED * own:
        return None
    return (
        f"some of its tasks lose {own:z.2f} without their own neurons, and {random:z.2f} without random ones"
    )


def _all_of(
    ours: tuple[float, float], margins: Sequence[tuple[float, float]], tasks: int, freedom: Sequence[float]
) -> EvidenceOrReason:
    """Evidence that every one of some `margins` is above 0. Each is a value with its standard error.

    To hold, all must be shown, so the largest p counts. To fail, one is enough, which is corrected for.
    """
    values, errors = np.array(margins).T
    if not np.isfinite([*ours, *values, *errors]).all():
        return "a cell of the matrix is undefined"
    t = values / np.maximum(errors, 1e-12)
    p_for, p_against = stats.t.sf(t, freedom).max(), min(1, len(t) * stats.t.cdf(t, freedom).min())
    reach = stats.t.isf(LEVEL, min(freedom)) * ours[1]
    return Evidence(ours[0], ours[0] - reach, ours[0] + reach, p_for, p_against, tasks)


def _dissociation(lesions: Lesions) -> EvidenceOrReason:
    """Each side is spared by the other's lesions. Tasks are the units, so the test covers their choice."""
    if isinstance(sides := _sides(lesions), str):
        return sides
    lost = lesions.lost().value[:, lesions.main]
    own = [lost[side, side] for side in sides]
    across = [lost[np.ix_(other, side)].mean(0) for side, other in (sides, sides[::-1])]

    def mean(values: NDArray) -> tuple[float, float]:
        return values.mean(), stats.sem(values)

    margins = [mean(_SPARED * mine - theirs) for mine, theirs in zip(own, across, strict=True)]
    every = np.concatenate(own) - np.concatenate(across)
    return _all_of(mean(every), margins, len(every), [len(side) - 1 for side in sides])


def _calculation_shares(lesions: Lesions) -> EvidenceOrReason:
    if isinstance(sides := _sides(lesions), str):
        return sides
    marked = dict.fromkeys(sides[0], True) | dict.fromkeys(sides[1], False)
    ways = Relabellings.of(marked, dict.fromkeys(marked, "all"))
    return exact_evidence(ways, lesions.lost().value[:, lesions.main], "lesions")


def _with_numbers_fixed(lesions: Lesions) -> EvidenceOrReason:
    crossing = Crossing(lesions.findings)
    if not crossing.relabellings("calculation", solved_only=False).can_reject:
        return NOT_RUN
    ways = crossing.relabellings("calculation", solved_only=True)
    if not ways.can_reject:
        return TOO_FEW
    return _uninformative(lesions, ways.tasks) or exact_evidence(
        ways, crossing.matrices["lesions"], "lesions"
    )


def _exclusive(lesions: Lesions, operation: str) -> EvidenceOrReason:
    """The other tasks of this operation need a task's exclusive set, and those of the other are spared."""
    if not (operations := lesions.operations):
        return NOT_RUN
    solved = np.isin(list(operations), _solved(lesions, list(operations)))
    kind = np.array(list(operations.values())) == operation
    alike, unlike = solved & kind, solved & ~kind
    if alike.sum() < 2 or not unlike.any():
        return f"it takes two solved tasks that {operation} a digit, and one of the other kind"
    fellows, others = np.outer(alike, alike) & ~np.eye(len(kind), dtype=bool), np.outer(alike, unlike)

    def margins(lost: NDArray) -> NDArray:
        top, random = lost[..., 0, :], lost[..., 1, :]
        served, spared = top[..., fellows].mean(-1), top[..., others].mean(-1)
        needed = served - random[..., fellows].mean(-1)
        return np.stack([served - spared, needed - _NEEDED, _SPARED * served - spared], -1)

    estimate: Estimate = lesions.lost("exclusive").map(margins)
    ours, *both = zip(estimate.value, estimate.resampled.std(0), strict=True)
    return _all_of(ours, both, int(solved.sum()), [np.inf] * 2)


def _effect(lesions: Lesions, factor: str) -> EvidenceOrReason:
    if not _built_in(lesions, lambda task: task.crossed):
        return NOT_RUN
    tasks = (effects := Effects(lesions.findings)).tasks
    if not (contrast := len(tasks) > 2 and Contrast.of(factor, tasks)) or len(contrast.weights) < 1 / LEVEL:
        return TOO_FEW
    rows, lost = [lesions.findings.tasks.index(task) for task in tasks], lesions.lost().value[:, lesions.main]
    if reason := _uninformative(lesions, rows):
        return reason
    if not (row := effects.test(contrast, tasks, "lesion", lost)):
        return "a cell of the matrix is undefined"
    if factor == "numbers" and row["p"] <= LEVEL:
        # With four alphabets, sharing between the other two raises the estimate just as much.
        others = np.array([TASKS[task].alphabet not in NUMBERS for task in tasks])
        if lost[np.ix_(rows, rows)][contrast.cells & np.outer(others, others)].mean() >= row["within"]:
            return "the two alphabets without numbers share at least as much with each other"
    return Evidence(row["effect"], row["low"], row["high"], row["p"], row["p_margin"], len(tasks))


def _crossed(number: str, factor: str, text: str) -> Claim[Lesions]:
    measure = f"effect of {factor} on the share lost, among the crossed tasks > 0"
    return Claim(number, text, measure, "not asked", partial(_effect, factor=factor))


def _serves_alone(number: str, operation: str, text: str) -> Claim[Lesions]:
    measure = f"share lost by the other tasks that {operation} a digit, less that by the other kind"
    return Claim(number, text, measure, "not asked", partial(_exclusive, operation=operation), primary=True)


CLAIMS = [
    Claim(
        "11a",
        "Calculation and grammar need different neurons",
        "share lost without a task's own neurons, less that without the other side's",
        "not asked",
        _dissociation,
        primary=True,
    ),
    Claim(
        "11b",
        "Calculation tasks need each other's neurons more than they share any with grammar",
        "effect of calculation on the share lost > 0",
        "not asked",
        _calculation_shares,
        primary=True,
    ),
    Claim(
        "11c",
        "With numbers held fixed, tasks that calculate need each other's neurons more",
        "effect of calculation on the share lost > 0",
        "not asked",
        _with_numbers_fixed,
    ),
    _serves_alone("12a", "compute", "Some neurons serve calculating a digit, and not copying one"),
    _serves_alone("12b", "copy", "Some neurons serve copying a digit, and not calculating one"),
    _crossed("13a", "alphabet", "Tasks that answer from one alphabet need each other's neurons more"),
    _crossed("13b", "operation", "Tasks with one template and operation need each other's neurons more"),
    _crossed(
        "13c", "numbers", "Tasks need each other's neurons more if both answer with a number, in any form"
    ),
]


def judge_neuron_claims(lesions: Lesions) -> pd.DataFrame:
    """These claims' rows of the table `claims`, less those whose tasks are not in the run."""
    table = judge(CLAIMS, lesions)
    return table[table.reason != NOT_RUN]
