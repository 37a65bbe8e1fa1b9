"""The matrices of the circuits study, the paper's tests on them, and the headline metrics."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import linkage

from innerworks.analysis.circuits.groups import Normalisation, compare, normalise
from innerworks.analysis.circuits.intervals import (
    Bootstrap,
    Estimate,
    competence,
    iou_matrix,
    node_iou_matrix,
    split_half_iou,
    stack,
)
from innerworks.analysis.circuits.task_tables import task_tables
from innerworks.circuits.methods import baselines
from innerworks.circuits.methods.preview import NEGLIGIBLE
from innerworks.circuits.scores import Circuit, Scores
from innerworks.circuits.study.controls import Control
from innerworks.circuits.study.measurements import Measurements
from innerworks.circuits.study.params import PAPER_TASKS, CircuitsParams
from innerworks.circuits.tasks.pairset import PairSet


@dataclass(frozen=True)
class Findings:
    """All that was measured. Every mapping lists the tasks in the same order."""

    params: CircuitsParams
    pairs: Mapping[str, PairSet]
    groups: Mapping[str, str]
    scores: Mapping[str, Scores]
    measured: Measurements
    controls: Mapping[Control, Measurements]
    """Those that were run."""

    @property
    def bootstrap(self) -> Bootstrap:
        """The resampling behind every interval."""
        return Bootstrap(self.params.statistics.bootstrap, self.params.seed)

    @property
    def _variants(self) -> dict[str, Measurements]:
        """The main matrix and each repeat of it, with the scores of those that found their own circuits."""
        repeats = {
            control.variant: measured for control, measured in self.controls.items() if control.variant
        }
        return {self.params.scorer: Measurements(self.measured.tasks, dict(self.scores)), **repeats}

    @cached_property
    def tasks(self) -> list[str]:
        """Their names."""
        return list(self.pairs)

    @cached_property
    def circuits(self) -> dict[str, Circuit]:
        """Each task's own."""
        return {task: scores.top(self.params.share) for task, scores in self.scores.items()}

    @cached_property
    def competence(self) -> pd.DataFrame:
        """A row per task: how well the model does it, and whether that counts as solved."""
        table = pd.DataFrame(
            {
                "task": task,
                "group": self.groups[task],
                "answer_type": self.pairs[task].answer_type,
                **competence(task, self.measured.tasks[task], self.bootstrap),
            }
            for task in self.tasks
        )
        # Preferring one of two tokens that it would never say is not doing the task.
        unlikely = [
            task for task, rows in self.measured.previews.items() if rows.probability.mean() < NEGLIGIBLE
        ]
        return table.assign(solved=table.solved & ~table.task.isin(unlikely))

    def _faithfulness(self, measured: Measurements, name: str = "circuits") -> Estimate:
        """[circuits, tasks]"""
        return stack([self.bootstrap.faithfulness(task, measured.tasks[task], name) for task in self.tasks])

    @cached_property
    def faithfulness(self) -> dict[str, Estimate]:
        """The raw matrix [circuits, tasks] of each variant."""
        return {name: self._faithfulness(measured) for name, measured in self._variants.items()}

    @cached_property
    def iou(self) -> dict[str, Estimate]:
        """The IoU matrix of each variant that has circuits of its own, and that of `nodes`."""
        of_edges = {
            name: self.bootstrap.iou(list(measured.scores.values()), self.params.share)
            for name, measured in self._variants.items()
            if measured.scores
        }
        return of_edges | {"nodes": self.bootstrap.over_folds(list(self.scores.values()), node_iou_matrix)}

    def control(self, name: str) -> Measurements | None:
        """What this control measured, if it was run."""
        return next((measured for control, measured in self.controls.items() if control.name == name), None)

    def necessity(self, removed: str = "circuits") -> Estimate | None:
        """[circuits, tasks]: the share of each task that is lost without each circuit, if measured."""
        if (measured := self.control("necessity")) is None:
            return None
        return self._faithfulness(measured, removed).map(lambda kept: 1 - kept)

    @cached_property
    def by_row(self) -> Estimate:
        """The main matrix as the paper shows it, whatever `statistics.normalise` says."""
        return self.faithfulness[self.params.scorer].map(lambda values: normalise(values, "row"))

    @property
    def paper_apart(self) -> bool:
        """Whether the paper's ten tasks were run beside further built-in ones."""
        return set(PAPER_TASKS) < set(self.params.tasks)

    def table_name(self, measure: str, variant: str) -> str:
        """Of a matrix."""
        return measure if variant == self.params.scorer else f"{measure}_{variant}"

    @property
    def _normalisation(self) -> Normalisation:
        """A single task's faithfulness over itself would read 1, whatever it is."""
        return self.params.statistics.normalise if len(self.tasks) > 1 else "none"

    def _normalised(self, matrix: Estimate) -> Estimate:
        return matrix.map(lambda values: normalise(values, self._normalisation))

    def _chance(self, circuits: Sequence[Circuit]) -> np.ndarray:
        return np.array(
            [[baselines.chance_iou(a, b) if len(a) else np.nan for b in circuits] for a in circuits]
        )

    def members(self, column: str, labels: Sequence[str], among: str = "all") -> list[list[int]]:
        """The rows of the tasks that have each label, among `all`, the `solved` or those of the `paper`."""
        table = self.competence
        if among != "all":
            table = table[table.solved if among == "solved" else table.task.isin(PAPER_TASKS)]
        return [table.index[table[column] == label].tolist() for label in labels]

    def _matrices(self) -> Iterator[tuple[str, pd.DataFrame]]:
        cells = pd.DataFrame(product(self.tasks, repeat=2), columns=["circuit", "task"])
        for variant, matrix in self.faithfulness.items():
            normalised = self._normalised(matrix).columns("normalised", "normalised_")
            table = cells.assign(
                **matrix.columns("faithfulness"), **normalised, normalised_by=self._normalisation
            )
            yield self.table_name("faithfulness", variant), table
        for variant, matrix in self.iou.items():
            table = cells.assign(**{key: x.clip(0, 1) for key, x in matrix.columns("iou").items()})
            if variant == self.params.scorer:
                table["chance"] = self._chance(list(self.circuits.values())).ravel()
            yield self.table_name("iou", variant), table
        if (lost := self.necessity()) and (randoms := self.necessity("random")):
            floor = randoms.map(lambda x: x.mean(-2, keepdims=True).repeat(len(self.tasks), -2))
            yield "necessity", cells.assign(**lost.columns("necessity"), **floor.columns("random", "random_"))

    @cached_property
    def tests(self) -> pd.DataFrame:
        """A row for each variant, measure, grouping of the tasks, and choice among them."""
        matrices = [(v, "faithfulness", self._normalised(matrix)) for v, matrix in self.faithfulness.items()]
        matrices += [(v, "raw_faithfulness", matrix) for v, matrix in self.faithfulness.items()]
        matrices += [(v, "iou", matrix) for v, matrix in self.iou.items() if v != "nodes"]
        if lost := self.necessity():
            matrices.append((self.params.scorer, "necessity", lost))
        groupings = {"group": self.params.statistics.groups, "answer_type": ("digits", "words")}
        choices, rows = ["all", "solved", *["paper"] * self.paper_apart], []
        for (variant, measure, matrix), column, tasks in product(matrices, groupings, choices):
            first, second = self.members(column, groupings[column], tasks)
            labels = dict(zip(("first", "second"), groupings[column], strict=True))
            row = compare(matrix, first, second, ordered=measure != "iou")
            rows.append(
                {"variant": variant, "measure": measure, "grouping": column, **labels, "tasks": tasks, **row}
            )
        return pd.DataFrame(rows)

    @cached_property
    def baselines(self) -> pd.DataFrame:
        """A row per task: its own circuit beside the core, random circuits and its other half."""

        def diagonal(values: np.ndarray) -> np.ndarray:
            return np.diagonal(values, axis1=-2, axis2=-1)

        def mean_of(name: str) -> dict[str, np.ndarray]:
            estimate = self._faithfulness(self.measured, name).map(lambda x: x.sum(-2) / x.shape[-2])
            return estimate.columns(name, f"{name}_")

        circuits = list(self.circuits.values())
        table = pd.DataFrame(
            {
                "task": self.tasks,
                **self.faithfulness[self.params.scorer].map(diagonal).columns("own", "own_"),
                **mean_of("core"),
                **mean_of("random"),
                "split_half_iou": [
                    split_half_iou(scores, self.params.share) for scores in self.scores.values()
                ],
                "chance_iou": diagonal(self._chance(circuits)),
                "circuit_edges": [len(circuit) for circuit in circuits],
                "core_edges": len(baselines.shared_core(circuits, self.params.controls.core)),
            }
        )
        if len(circuits) == 1:  # its "core" would be the circuit itself
            table[["core", "core_low", "core_high", "core_edges"]] = np.nan
        return table

    def _iou_by_size(self) -> pd.DataFrame:
        scores, members = list(self.scores.values()), self.members("group", self.params.statistics.groups)
        rows = []
        for share in baselines.MIB_SHARES:
            matrix = iou_matrix(scores, share)
            row = compare(Estimate(matrix, matrix[None]), *members, ordered=False)
            rows.append(
                {
                    "share": share,
                    **{key: row[key] for key in ("within", "between", "p", "p_exact")},
                    "split_half": np.mean([split_half_iou(s, share) for s in scores]),
                    "chance": self._chance([s.top(share) for s in scores]).mean(),
                }
            )
        return pd.DataFrame(rows)

    def _clusters(self, tasks: list[int]) -> pd.DataFrame:
        """Ward's linkage of the faithfulness rows, in scipy's form; empty if a cell is undefined."""
        rows = self._normalised(self.faithfulness[self.params.scorer]).value[np.ix_(tasks, tasks)]
        merges = linkage(rows, "ward") if len(rows) > 1 and np.isfinite(rows).all() else np.zeros((0, 4))
        return pd.DataFrame(merges, columns=["left", "right", "distance", "size"])

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table that applies, by the stem of its file."""
        tables = {
            "competence": self.competence,
            **dict(self._matrices()),
            "baselines": self.baselines,
            "iou_by_size": self._iou_by_size(),
            **task_tables(self),
        }
        if len(self.tasks) > 1:
            tables["clusters"] = self._clusters(list(range(len(self.tasks))))
        if self.paper_apart:
            tables["clusters_paper"] = self._clusters(
                [i for i, t in enumerate(self.tasks) if t in PAPER_TASKS]
            )
        if all(self.members("group", self.params.statistics.groups)):
            tables["tests"] = self.tests
        for control, measured in self.controls.items():
            if control.tables:
                tables |= control.tables(measured, self.scores[self.tasks[0]].graph, self.bootstrap)
        return tables

    def headline(self) -> dict[str, Any]:
        """`calc` stands for the first compared group and `lang` for the second."""
        tests = self.tests.set_index(["variant", "grouping", "measure", "tasks"])
        names = {"within": "calc_calc", "between": "calc_lang", "p": "p", "p_exact": "p_exact"}

        def rounded(value: float) -> float:
            return float(f"{value:.4g}")

        def measures(tasks: str) -> dict[str, dict[str, float]]:
            rows = {
                measure: tests.loc[(self.params.scorer, "group", measure, tasks)]
                for measure in ("faithfulness", "iou")
            }
            return {m: {new: rounded(row[old]) for old, new in names.items()} for m, row in rows.items()}

        return {
            "tasks_solved": int(self.competence.solved.sum()),
            "own_faithfulness": rounded(self.baselines.own[self.competence.solved].mean()),
            **measures("all"),
            "solved": measures("solved"),
            **({"paper_tasks": measures("paper")} if self.paper_apart else {}),
        }
