"""Score every edge for one task."""

from innerworks.circuits.engine.attribution import attribute
from innerworks.circuits.measurements import FOLDS
from innerworks.circuits.source import ModelSource
from innerworks.circuits.tasks.pairset import PairSet
from innerworks.pipeline.stage import Run, run_stage
from innerworks.pipeline.workers import is_leader
from stages.circuit_files import MODEL, pairs_path, scores_path


def main(run: Run) -> None:
    (task,), params = run.args, run.params.circuits
    pairs = PairSet.load(pairs_path(params, task))
    model = ModelSource.read(MODEL).load(run.device)
    scores = attribute(model, pairs.find, params.steps, folds=FOLDS, checkpoint=run.checkpoint("scores"))
    if is_leader():
        scores.save(scores_path(task))


if __name__ == "__main__":
    run_stage(main, parallel=True)
