"""Step 2: the study's runs of the model on held-out pairs: the cross-task matrix, and each control.

A control's function has the name of its switch in params.yaml, and an entry in `controls.CONTROLS`. The
controls that change the circuits themselves are in `other_circuits`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from innerworks.circuits import messages
from innerworks.circuits.backends.base import Model
from innerworks.circuits.methods import baselines
from innerworks.circuits.methods.attribution import EAP, attribute
from innerworks.circuits.methods.exact import edge_effects
from innerworks.circuits.methods.patching import Ablation, patch, patch_and_predict
from innerworks.circuits.methods.preview import tabulate
from innerworks.circuits.metrics import LOGIT_DIFF, PROB_DIFF, OfLogits
from innerworks.circuits.models.loading import DTYPES
from innerworks.circuits.models.pinning import PinnedModel
from innerworks.circuits.scores import Circuit, Scores
from innerworks.circuits.study.checks import require_room_for_study
from innerworks.circuits.study.finding import FOLDS, task_metric
from innerworks.circuits.study.layout import Study
from innerworks.circuits.study.measurements import Measurements
from innerworks.circuits.study.params import CircuitsParams
from innerworks.circuits.tasks.pairset import PairSet
from innerworks.core import workers
from innerworks.core.environment import environment
from innerworks.core.files import write_json
from innerworks.core.heap import release_freed_memory
from innerworks.core.progress import progress
from innerworks.core.resume import Checkpoint

T = TypeVar("T")
Arrays = dict[str, NDArray]


@dataclass(frozen=True)
class Experiment:
    """A model with every task's pairs and scores, ready to be measured."""

    params: CircuitsParams
    model: Model
    pairs: Mapping[str, PairSet]
    scores: Mapping[str, Scores]
    checkpoint: Checkpoint
    own_metric: OfLogits | None = None
    """A user's function, of which the scores keep only the name."""
    reworded: Mapping[str, PairSet] = field(default_factory=dict)
    """The pairs in their second wording, if the control of that name is on."""

    @classmethod
    def read(cls, study: Study, model: Model, checkpoint: Checkpoint | None = None) -> "Experiment":
        """From the files of the earlier steps."""
        pairs = {task: PairSet.load(study.pairs(task)) for task in study.tasks}
        scores = {task: Scores.load(study.scores(task)) for task in study.tasks}
        reworded = {task: PairSet.load(file) for task in pairs if (file := study.reworded(task)).exists()}
        for task in pairs.values():
            require_room_for_study(model, study.params, task.find + task.evaluate)
        return cls(study.params, model, pairs, scores, checkpoint or Checkpoint(), reworded=reworded)

    def fewer(self) -> "Experiment":
        """With each task's first pairs, as many as `controls.pairs` allows."""
        most = self.params.controls.pairs
        pairs = {
            task: replace(every, find=every.find[: most.find], evaluate=every.evaluate[: most.evaluate])
            for task, every in self.pairs.items()
        }
        return replace(self, pairs=pairs)

    def circuits(self) -> dict[str, Circuit]:
        """Each task's own."""
        return {task: scores.top(self.params.share) for task, scores in self.scores.items()}

    def options(self, task: str, part: str = "patch") -> dict[str, Any]:
        """The `metric` that found a task's scores, and a `checkpoint`, for the engine's functions."""
        metric = self.own_metric or self.scores[task].metric
        return {"metric": metric, "checkpoint": self.checkpoint.child(f"{part}-{task}")}

    def rng(self, task: str) -> np.random.Generator:
        """A task's own random numbers, which other tasks' coming and going do not change."""
        return np.random.default_rng([self.params.seed, *task.encode()])

    def patch(
        self, task: str, sets: Mapping[str, Sequence[Circuit]], ablation: Ablation = "corrupted"
    ) -> Arrays:
        """`clean`, `corrupted`, `top_1` [pairs], `predictions`, and [circuits, pairs] for each set."""
        values, predictions = patch_and_predict(
            self.model,
            self.pairs[task].evaluate,
            [circuit for members in sets.values() for circuit in members],
            ablation=ablation,
            **self.options(task),
        )
        parts = np.split(values[2:], np.cumsum([len(members) for members in sets.values()])[:-1])
        runs = {"clean": values[0], "corrupted": values[1], "predictions": predictions}
        aligned = self.model.align(self.pairs[task].evaluate)
        runs["top_1"] = np.array(
            [top in pair.correct for top, pair in zip(predictions[1], aligned, strict=True)]
        )
        return runs | dict(zip(sets, parts, strict=True))

    def per_task(self, label: str, measure: Callable[[str], Arrays]) -> Measurements:
        """Measure each task."""
        return Measurements(self.each_task(label, measure))

    def each_task(self, label: str, work: Callable[[str], T]) -> dict[str, T]:
        """Tasks are dealt out whole if that keeps the workers busy. Else they share each task's pairs."""
        tasks = list(self.pairs)
        deal = len(tasks) >= 2 * workers.count()
        mine = (
            [tasks[job] for job in workers.own_jobs([self._cost(task) for task in tasks])] if deal else tasks
        )
        results = {}
        for task in progress(mine, label):
            results[task] = workers.alone(partial(work, task)) if deal else work(task)
            release_freed_memory()  # each circuit has its own shapes
        for theirs in workers.gather(results) if deal else ():
            results = theirs | results
        return {task: results[task] for task in tasks}

    def _cost(self, task: str) -> int:
        """The tokens that every run of the task computes."""
        return sum(len(pair.clean) - pair.start for pair in self.model.align(self.pairs[task].evaluate))

    def matrix(self, label: str, ablation: Ablation = "corrupted") -> Measurements:
        """Every task's circuit on every task, and nothing else."""
        sets = {"circuits": list(self.circuits().values())}
        return self.per_task(label, lambda task: self.patch(task, sets, ablation))


def record(study: Study, measured: Measurements, device: torch.device, control: str | None = None) -> None:
    """Save a control's measurements, or the main matrix's, with the environment that gave them."""
    if workers.is_leader():
        measured.save(study.measurements(control))
        dtype = DTYPES[PinnedModel.read(study.model).dtype]
        write_json(study.environment(control), "environment", environment(device, dtype))


def cross_task(experiment: Experiment) -> Measurements:
    """On each task: all tasks' circuits, the shared core, and random circuits matched to its own."""
    circuits, wanted = experiment.circuits(), experiment.params.controls
    every = list(circuits.values())
    common = {"circuits": every, "core": [baselines.shared_core(every, wanted.core)]}

    def measure(task: str) -> Arrays:
        rng = experiment.rng(task)
        randoms = [baselines.matched_random(circuits[task], rng) for _ in range(wanted.random_circuits)]
        arrays, pairs = experiment.patch(task, {**common, "random": randoms}), experiment.pairs[task]
        if experiment.scores[task].metric not in (None, LOGIT_DIFF.name, PROB_DIFF.name):
            # Other metrics do not say which answer is ahead, and competence needs that.
            options = experiment.options(task) | {"metric": task_metric(experiment.model, pairs)}
            arrays["answers"] = patch(experiment.model, pairs.evaluate, [], **options)
        return arrays

    model, tasks = experiment.model, experiment.each_task(messages.MATRIX, measure)
    previews = {
        task: tabulate(model, model.align(experiment.pairs[task].evaluate), arrays["predictions"])
        for task, arrays in tasks.items()
    }
    return Measurements(tasks, previews=previews)


def sizes(experiment: Experiment) -> Measurements:
    """Each task's own circuit at MIB's sizes, by `absolute` and by `signed` score."""
    experiment = experiment.fewer()

    def measure(task: str) -> Arrays:
        scores = experiment.scores[task]
        sets = {
            ranking: [scores.top(share, absolute=absolute) for share in baselines.MIB_SHARES[:-1]]
            for ranking, absolute in (("absolute", True), ("signed", False))
        }
        arrays = experiment.patch(task, sets)
        # The last size is the whole graph, which is the clean run.
        return arrays | {ranking: np.vstack([arrays[ranking], arrays["clean"]]) for ranking in sets}

    return experiment.per_task(messages.SIZES, measure)


def second_scorer(experiment: Experiment) -> Measurements:
    """The matrix of the circuits that plain EAP finds, with their scores."""
    experiment = experiment.fewer()

    def find(task: str) -> Scores:
        pairs = experiment.pairs[task].find
        return attribute(experiment.model, pairs, method=EAP, folds=FOLDS, **experiment.options(task, "eap"))

    scores = experiment.each_task(messages.ATTRIBUTION, find)
    return replace(replace(experiment, scores=scores).matrix(messages.EAP_MATRIX), scores=scores)


def mean_ablation(experiment: Experiment) -> Measurements:
    """The matrix with the edges outside a circuit carrying their means."""
    return experiment.fewer().matrix(messages.MEAN_MATRIX, "mean")


def exact_edges(experiment: Experiment) -> Measurements:
    """Sampled `edges`, their `exact` effects and both scorers' estimates, on a quarter of the pairs."""
    model, params = experiment.model, experiment.params

    def measure(task: str) -> Arrays:
        scores, options = experiment.scores[task], experiment.options(task, "exact")
        # The pairs of whole folds, whose scores are stored already if the study's scorer is EAP-IG.
        count = min(FOLDS, len(experiment.pairs[task].find))
        folds = np.arange(max(1, count // 4))
        pairs = [pair for i, pair in enumerate(experiment.pairs[task].find) if i % count in folds]
        stored = scores.method in (None, "eap-ig")
        estimates = {
            "eap-ig": scores.of_folds(folds) if stored else attribute(model, pairs, params.steps, **options),
            "eap": attribute(model, pairs, method=EAP, **options),
        }
        circuits = [estimate.top(params.share) for estimate in estimates.values()]
        edges = baselines.sample_edges(circuits, params.controls.exact_edges, experiment.rng(task))
        exact = edge_effects(model, pairs, edges, **options)
        return {"edges": edges, "exact": exact, **{name: s.values[edges] for name, s in estimates.items()}}

    return experiment.per_task(messages.EXACT, measure)
