"""The study's runs of the model: the cross-task matrix and each control."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from innerworks.circuits import controls
from innerworks.circuits.engine.architecture import Model
from innerworks.circuits.engine.attribution import attribute
from innerworks.circuits.engine.exact import edge_effects
from innerworks.circuits.engine.memory import release_freed_memory
from innerworks.circuits.engine.patching import Ablation, patch
from innerworks.circuits.measurements import FOLDS, Measurements
from innerworks.circuits.scores import Circuit, Scores
from innerworks.circuits.tasks.pairset import PairSet
from innerworks.pipeline import workers
from innerworks.pipeline.resume import Checkpoint

logger = logging.getLogger(__name__)

Arrays = dict[str, NDArray]


@dataclass(frozen=True)
class Experiments:
    model: Model
    pairs: Mapping[str, PairSet]
    scores: Mapping[str, Scores]
    share: float
    seed: int = 0
    checkpoint: Checkpoint = field(default_factory=Checkpoint)

    def _per_task(self, label: str, measure: Callable[[str], Arrays]) -> Measurements:
        results = {}
        for number, task in enumerate(self.pairs, start=1):
            if workers.is_leader():
                logger.info("%s: %s (%d of %d)", label, task, number, len(self.pairs))
            results[task] = measure(task)
            release_freed_memory()
        return Measurements(results)

    def _patch(
        self, task: str, sets: Mapping[str, Sequence[Circuit]], ablation: Ablation = "corrupted"
    ) -> Arrays:
        """`clean` and `corrupted` [pairs], and [circuits, pairs] under the name of each set."""
        circuits = [circuit for members in sets.values() for circuit in members]
        checkpoint = self.checkpoint.child(f"patch-{task}")
        values = patch(
            self.model, self.pairs[task].evaluate, circuits, ablation=ablation, checkpoint=checkpoint
        )
        parts = np.split(values[2:], np.cumsum([len(members) for members in sets.values()])[:-1])
        return {"clean": values[0], "corrupted": values[1], **dict(zip(sets, parts, strict=True))}

    def _rng(self, task: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *task.encode()])

    def _circuits(self) -> dict[str, Circuit]:
        return {task: self.scores[task].top(self.share) for task in self.pairs}

    def cross_task(self, random_circuits: int, core: float) -> Measurements:
        """On each task: all tasks' circuits, the shared core, and random circuits matched to its own."""
        circuits = self._circuits()
        common = {
            "circuits": list(circuits.values()),
            "core": [controls.shared_core([*circuits.values()], core)],
        }

        def measure(task: str) -> Arrays:
            rng = self._rng(task)
            randoms = [controls.matched_random(circuits[task], rng) for _ in range(random_circuits)]
            return self._patch(task, {**common, "random": randoms})

        return self._per_task("Faithfulness", measure)

    def matrix(self, ablation: Ablation = "corrupted") -> Measurements:
        """The cross-task matrix alone."""
        sets = {"circuits": list(self._circuits().values())}
        return self._per_task(
            f"Faithfulness, {ablation} ablation", lambda task: self._patch(task, sets, ablation)
        )

    def eap_scores(self) -> dict[str, Scores]:
        return {
            task: attribute(
                self.model,
                pairs.find,
                method="eap",
                folds=FOLDS,
                checkpoint=self.checkpoint.child(f"eap-{task}"),
            )
            for task, pairs in self.pairs.items()
        }

    def sizes(self) -> Measurements:
        """Each task's own circuit at MIB's sizes, by `absolute` and by `signed` score."""

        def measure(task: str) -> Arrays:
            sets = {
                ranking: [
                    self.scores[task].top(share, absolute=absolute) for share in controls.MIB_SHARES[:-1]
                ]
                for ranking, absolute in (("absolute", True), ("signed", False))
            }
            arrays = self._patch(task, sets)
            # The last size is the whole graph, which is the clean run.
            return arrays | {ranking: np.vstack([arrays[ranking], arrays["clean"]]) for ranking in sets}

        return self._per_task("Circuit sizes", measure)

    def exact_edges(self, count: int) -> Measurements:
        """Sampled `edges`, their `exact` effects and both scorers' estimates, on a quarter of the pairs."""

        def measure(task: str) -> Arrays:
            scores, checkpoint = self.scores[task], self.checkpoint.child(f"exact-{task}")
            folds = np.arange(max(1, len(scores.counts) // 4))
            pairs = [pair for i, pair in enumerate(self.pairs[task].find) if i % len(scores.counts) in folds]
            estimates = {
                "eap-ig": scores.of_folds(folds),
                "eap": attribute(self.model, pairs, method="eap", checkpoint=checkpoint.child("eap")),
            }
            edges = controls.sample_edges(
                [s.top(self.share) for s in estimates.values()], count, self._rng(task)
            )
            exact = edge_effects(self.model, pairs, edges, checkpoint=checkpoint)
            return {
                "edges": edges,
                "exact": exact,
                **{name: s.values[edges] for name, s in estimates.items()},
            }

        return self._per_task("Exact patching", measure)
