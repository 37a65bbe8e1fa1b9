"""Recompute a few pairs' scores through TransformerLens hooks, and record how far the engine is from them."""

from innerworks.circuits import messages
from innerworks.circuits.engine.pinning import PinnedModel
from innerworks.circuits.study.finding import task_metric
from innerworks.circuits.study.layout import Study, set_aside_removed_tasks
from innerworks.circuits.tasks.pairset import PairSet
from innerworks.circuits.verification import deviation
from innerworks.pipeline.files import write_json
from innerworks.pipeline.leftovers import before_stage
from innerworks.pipeline.stage import Run, run_stage
from innerworks.pipeline.workers import is_leader


def main(run: Run) -> None:
    """Write data/circuits/verification.json."""
    params, study = run.params.circuits, Study(run.params.circuits)
    record = {"pairs": 0}
    if params.verify_pairs:
        model, pairs = (
            PinnedModel.read(study.model).load(run.device),
            PairSet.load(study.pairs(study.tasks[0])),
        )
        record = deviation(model, pairs.find[: params.verify_pairs], params.steps, task_metric(model, pairs))
        if not record["agrees"]:
            messages.log_disagreement(record)
    if is_leader():
        write_json(study.verification, "verification", record)


if __name__ == "__main__":
    before_stage(set_aside_removed_tasks)
    run_stage(main, parallel=True)
