"""Score every edge for one task. Argument: the task."""

from innerworks.circuits.engine.pinning import PinnedModel
from innerworks.circuits.study.finding import find_scores
from innerworks.circuits.study.layout import Study
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run) -> None:
    """Write data/circuits/scores/TASK.safetensors."""
    (task,), study = run.args, Study(run.params.circuits)
    find_scores(study, task, PinnedModel.read(study.model).load(run.device), run.checkpoint("scores"))


if __name__ == "__main__":
    run_stage(main, parallel=True)
