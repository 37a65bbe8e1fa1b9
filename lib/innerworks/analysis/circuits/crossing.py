"""Is it calculation that sets circuits apart, or numbers? Each is tested with the other held fixed."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from innerworks.analysis.circuits.relabelling import Relabellings
from innerworks.analysis.circuits.tabulating import Findings
from innerworks.circuits.tasks.catalogue import TASKS

FACTORS = ("calculation", "numbers")
PUBLISHED_EFFECT = {"faithfulness": 0.3, "iou": 0.04}
"""The smallest differences in the paper's Table 2."""
_PLANTED = (0, 0.125, 0.25, 0.5, 0.75, 1, 1.5)  # times that difference
_TRIALS = 400
_COLUMNS = "factor measure tasks marked others relabellings within between effect low high p p_margin"


def published_effect(measure: str) -> float:
    """On this measure's scale."""
    return PUBLISHED_EFFECT["iou" if measure.startswith("iou") else "faithfulness"]


@dataclass(frozen=True)
class Crossing:
    """The two tests on a run's built-in tasks. Of a user's own it is not known how they involve numbers."""

    findings: Findings

    @cached_property
    def matrices(self) -> dict[str, NDArray]:
        """By the names of their tables. Faithfulness is raw: a small diagonal would blow a row up."""
        found = self.findings
        matrices = {found.table_name("faithfulness", name): m for name, m in found.faithfulness.items()}
        matrices |= {found.table_name("iou", name): matrix for name, matrix in found.iou.items()}
        if (necessity := found.necessity()) is not None:
            matrices["necessity"] = necessity
        return {name: matrix.value for name, matrix in matrices.items()}

    def relabellings(self, factor: str, *, solved_only: bool) -> Relabellings:
        """Calculation within tasks that involve numbers alike, or a number as the answer within a group."""
        table = self.findings.competence
        chosen = table.task.isin(self.findings.params.tasks) & (table.solved | (not solved_only))
        tasks = {int(row): TASKS[table.task[row]] for row in table.index[chosen]}
        if factor == "calculation":
            marked = {row: task.group == "calculation" for row, task in tasks.items()}
            return Relabellings.of(marked, {row: task.numbers for row, task in tasks.items()})
        marked = {row: task.numbers == "answer" for row, task in tasks.items()}
        return Relabellings.of(marked, {row: task.group for row, task in tasks.items()})

    def tests(self) -> pd.DataFrame:
        """A row for each factor, matrix, and choice of all or solved tasks, where two tasks are marked."""
        rows = []
        for factor, tasks in product(FACTORS, ("all", "solved")):
            ways = self.relabellings(factor, solved_only=tasks == "solved")
            counts = {"marked": ways.marked, "others": len(ways.tasks) - ways.marked}
            for measure, matrix in self.matrices.items():
                if is_testable(ways, matrix):
                    row = {
                        "factor": factor,
                        "measure": measure,
                        "tasks": tasks,
                        "relabellings": len(ways.marks),
                    }
                    rows.append(row | counts | ways.test(matrix, published_effect(measure) / 2))
        return pd.DataFrame(rows, columns=_COLUMNS.split())

    def power(self) -> pd.DataFrame:
        """The share of simulations in which each test on the solved tasks finds a planted effect."""
        rows: list[dict[str, Any]] = []
        for factor, measure in product(FACTORS, PUBLISHED_EFFECT):
            ways, matrix = self.relabellings(factor, solved_only=True), self.matrices[measure]
            if is_testable(ways, matrix):
                effects = [times * published_effect(measure) for times in _PLANTED]
                found = ways.power(matrix, effects, _TRIALS, self.findings.params.seed)
                rows += [
                    {"factor": factor, "measure": measure, "effect": effect, "power": power}
                    for effect, power in zip(effects, found, strict=True)
                ]
        return pd.DataFrame(rows)


def is_testable(ways: Relabellings, matrix: NDArray) -> bool:
    """Whether two tasks are marked, and every cell that the test reads is defined."""
    return ways.marked > 1 and bool(np.isfinite(matrix[np.ix_(ways.tasks, ways.tasks)]).all())
