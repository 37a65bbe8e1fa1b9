"""Step 1: score a task's edges, on the pairs that find its circuit."""

from innerworks.circuits.engine.attribution import attribute
from innerworks.circuits.engine.metrics import Metric, choose_metric
from innerworks.circuits.engine.model import Model
from innerworks.circuits.model_checks import require_room_for_study
from innerworks.circuits.study.layout import Study
from innerworks.circuits.tasks.pairset import PairSet
from innerworks.pipeline.resume import Checkpoint
from innerworks.pipeline.workers import is_leader

FOLDS = 8
"""Partial sums kept of each task's scores: the units of the IoU's bootstrap and of split halves."""


def task_metric(model: Model, pairs: PairSet) -> Metric:
    """One metric for all of a task's pairs, so that its circuit is judged by what it was found by."""
    return choose_metric(model.align(pairs.find + pairs.evaluate))


def find_scores(study: Study, task: str, model: Model, checkpoint: Checkpoint | None = None) -> None:
    """Score every edge with EAP-IG, and save the scores with the metric that later steps use."""
    pairs = PairSet.load(study.pairs(task))
    require_room_for_study(model, study.params, pairs.find + pairs.evaluate)
    metric = task_metric(model, pairs)
    scores = attribute(
        model, pairs.find, study.params.steps, metric=metric, folds=FOLDS, checkpoint=checkpoint
    )
    if is_leader():
        scores.save(study.scores(task))
