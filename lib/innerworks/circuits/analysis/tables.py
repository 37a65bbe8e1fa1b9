"""Every table of the circuits study, and its headline metrics."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import linkage

from innerworks.circuits import controls
from innerworks.circuits.analysis import anatomy, control_tables
from innerworks.circuits.analysis.groups import Normalisation, compare, normalise
from innerworks.circuits.analysis.intervals import (
    Bootstrap,
    Estimate,
    competence,
    iou_matrix,
    split_half_iou,
    stack,
)
from innerworks.circuits.measurements import Measurements
from innerworks.circuits.scores import Circuit, Scores
from innerworks.circuits.tasks.pairset import PairSet
from innerworks.pipeline.files import write_table

MAIN = "eap-ig"


@dataclass(frozen=True)
class Study:
    """All that was measured. Every mapping lists the tasks in the same order."""

    pairs: Mapping[str, PairSet]
    groups: Mapping[str, str]
    scores: Mapping[str, Scores]
    measured: Measurements
    share: float
    core: float
    compared: Sequence[str]
    """Two groups: overlap within the first is tested against its overlap with the second."""
    normalisation: Normalisation = "row"
    bootstrap: Bootstrap = Bootstrap(2000, 0)
    shared: Sequence[str] | None = None
    """The two tasks whose common edges are listed; by default the first of each compared group."""
    controls: Mapping[str, Measurements] = field(default_factory=dict)
    """Those that were run, of `sizes`, `second_scorer`, `mean_ablation` and `exact_edges`."""
    eap_scores: Mapping[str, Scores] = field(default_factory=dict)

    @cached_property
    def tasks(self) -> list[str]:
        return list(self.pairs)

    @cached_property
    def circuits(self) -> dict[str, Circuit]:
        return {task: scores.top(self.share) for task, scores in self.scores.items()}

    @cached_property
    def competence(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "task": task,
                "group": self.groups[task],
                "answer_type": self.pairs[task].answer_type,
                **competence(task, self.measured.tasks[task], self.bootstrap),
            }
            for task in self.tasks
        )

    def _faithfulness(self, measured: Measurements, name: str = "circuits") -> Estimate:
        """[circuits, tasks]"""
        return stack([self.bootstrap.faithfulness(task, measured.tasks[task], name) for task in self.tasks])

    @cached_property
    def faithfulness(self) -> dict[str, Estimate]:
        others = {
            "eap": self.controls.get("second_scorer"),
            "mean_ablation": self.controls.get("mean_ablation"),
        }
        return {name: self._faithfulness(m) for name, m in {MAIN: self.measured, **others}.items() if m}

    @cached_property
    def iou(self) -> dict[str, Estimate]:
        scorers = {MAIN: self.scores, "eap": self.eap_scores}
        return {name: self.bootstrap.iou(list(s.values()), self.share) for name, s in scorers.items() if s}

    def _normalised(self, matrix: Estimate) -> Estimate:
        return matrix.map(lambda values: normalise(values, self.normalisation))

    def _chance(self, circuits: Sequence[Circuit]) -> np.ndarray:
        return np.array([[controls.chance_iou(a, b) for b in circuits] for a in circuits])

    def _members(self, column: str, labels: Sequence[str], solved_only: bool = False) -> list[list[int]]:
        table = self.competence[self.competence.solved] if solved_only else self.competence
        return [table.index[table[column] == label].tolist() for label in labels]

    def _matrices(self) -> Iterator[tuple[str, pd.DataFrame]]:
        cells = pd.DataFrame(product(self.tasks, repeat=2), columns=["circuit", "task"])
        for variant, matrix in self.faithfulness.items():
            normalised = self._normalised(matrix).columns("normalised", "normalised_")
            table = cells.assign(
                **matrix.columns("faithfulness"), **normalised, normalised_by=self.normalisation
            )
            yield "faithfulness" if variant == MAIN else f"faithfulness_{variant}", table
        for variant, matrix in self.iou.items():
            table = cells.assign(**{key: x.clip(0, 1) for key, x in matrix.columns("iou").items()})
            if variant == MAIN:
                table["chance"] = self._chance(list(self.circuits.values())).ravel()
            yield "iou" if variant == MAIN else f"iou_{variant}", table

    @cached_property
    def tests(self) -> pd.DataFrame:
        matrices = [(v, "faithfulness", self._normalised(matrix)) for v, matrix in self.faithfulness.items()]
        matrices += [(v, "raw_faithfulness", matrix) for v, matrix in self.faithfulness.items()]
        matrices += [(v, "iou", matrix) for v, matrix in self.iou.items()]
        groupings = {"group": self.compared, "answer_type": ("digits", "words")}
        rows = []
        for (variant, measure, matrix), column, tasks in product(matrices, groupings, ("all", "solved")):
            first, second = self._members(column, groupings[column], solved_only=tasks == "solved")
            labels = dict(zip(("first", "second"), groupings[column], strict=True))
            row = compare(matrix, first, second, ordered=measure != "iou")
            rows.append(
                {"variant": variant, "measure": measure, "grouping": column, **labels, "tasks": tasks, **row}
            )
        return pd.DataFrame(rows)

    @cached_property
    def baselines(self) -> pd.DataFrame:
        def diagonal(values: np.ndarray) -> np.ndarray:
            return np.diagonal(values, axis1=-2, axis2=-1)

        def mean_of(name: str) -> dict[str, np.ndarray]:
            estimate = self._faithfulness(self.measured, name).map(lambda x: x.sum(-2) / x.shape[-2])
            return estimate.columns(name, f"{name}_")

        circuits = list(self.circuits.values())
        return pd.DataFrame(
            {
                "task": self.tasks,
                **self.faithfulness[MAIN].map(diagonal).columns("own", "own_"),
                **mean_of("core"),
                **mean_of("random"),
                "split_half_iou": [split_half_iou(scores, self.share) for scores in self.scores.values()],
                "chance_iou": diagonal(self._chance(circuits)),
                "circuit_edges": [len(circuit) for circuit in circuits],
                "core_edges": len(controls.shared_core(circuits, self.core)),
            }
        )

    def _iou_by_size(self) -> pd.DataFrame:
        scores, members = list(self.scores.values()), self._members("group", self.compared)
        rows = []
        for share in controls.MIB_SHARES:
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

    def _clusters(self) -> pd.DataFrame:
        """Ward's linkage of the faithfulness rows, in scipy's form; empty if a cell is undefined."""
        rows = self._normalised(self.faithfulness[MAIN]).value
        merges = linkage(rows, "ward") if len(rows) > 1 and np.isfinite(rows).all() else np.zeros((0, 4))
        return pd.DataFrame(merges, columns=["left", "right", "distance", "size"])

    def _shared_edges(self) -> pd.DataFrame:
        leaders = [self.tasks[members[0]] for members in self._members("group", self.compared) if members]
        first, second = self.shared or (leaders if len(leaders) == 2 else (self.tasks[0], self.tasks[-1]))
        a, b = self.circuits[first], self.circuits[second]
        parts = {"first": a.mask & ~b.mask, "both": a.mask & b.mask, "second": b.mask & ~a.mask}
        return pd.concat(
            anatomy.edges_by_node(Circuit(a.graph, mask)).assign(part=part, part_edges=mask.sum())
            for part, mask in parts.items()
        ).assign(first=first, second=second)

    def _per_task(self, table: Callable[[str], pd.DataFrame]) -> pd.DataFrame:
        return pd.concat({task: table(task) for task in self.tasks}, names=["task"]).reset_index(level=0)

    def _sources(self, task: str) -> pd.DataFrame:
        pairs = self.pairs[task]
        counts = {"pairs that find the circuit": len(pairs.find), "pairs that evaluate": len(pairs.evaluate)}
        counts |= {f"rows dropped: {reason}": n for reason, n in pairs.source.get("dropped", {}).items()}
        source = {"source": pairs.source["name"], "sha256": pairs.source.get("sha256")}
        return pd.DataFrame({**source, "item": list(counts), "count": list(counts.values())})

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {
            "competence": self.competence,
            **dict(self._matrices()),
            "tests": self.tests,
            "clusters": self._clusters(),
            "baselines": self.baselines,
            "iou_by_size": self._iou_by_size(),
            "edges_by_node": self._per_task(lambda task: anatomy.edges_by_node(self.circuits[task])),
            "strongest_edges": self._per_task(lambda task: anatomy.strongest_edges(self.scores[task])),
            "shared_edges": self._shared_edges(),
            "sources": self._per_task(self._sources),
        }
        if sizes := self.controls.get("sizes"):
            tables |= control_tables.size_tables(sizes, self.bootstrap)
        if exact := self.controls.get("exact_edges"):
            tables |= control_tables.scorer_tables(exact, self.scores[self.tasks[0]].graph)
        return tables

    def write_tables(self, folder: str | Path) -> None:
        for name, table in self.tables().items():
            write_table(Path(folder) / f"{name}.csv", table)

    def headline(self) -> dict[str, Any]:
        """`calc` stands for the first compared group and `lang` for the second."""
        tests = self.tests.set_index(["variant", "grouping", "measure", "tasks"])
        names = {"within": "calc_calc", "between": "calc_lang", "p": "p", "p_exact": "p_exact"}

        def rounded(value: float) -> float:
            return float(f"{value:.4g}")

        def measures(tasks: str) -> dict[str, dict[str, float]]:
            rows = {
                measure: tests.loc[(MAIN, "group", measure, tasks)] for measure in ("faithfulness", "iou")
            }
            return {m: {new: rounded(row[old]) for old, new in names.items()} for m, row in rows.items()}

        return {
            "tasks_solved": int(self.competence.solved.sum()),
            "own_faithfulness": rounded(self.baselines.own[self.competence.solved].mean()),
            **measures("all"),
            "solved": measures("solved"),
        }
