"""Evaluate every circuit on every task's held-out pairs; or, given a control's name, run that control."""

from innerworks.circuits.engine.pinning import PinnedModel
from innerworks.circuits.study.controls import CONTROLS
from innerworks.circuits.study.layout import Study, set_aside_removed_tasks
from innerworks.circuits.study.measurements import Measurements
from innerworks.circuits.study.measuring import Experiment, cross_task, record
from innerworks.pipeline.leftovers import before_stage
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run) -> None:
    """Write data/circuits/evaluation, or data/circuits/controls/NAME."""
    study, control = Study(run.params.circuits), CONTROLS[run.args[0]] if run.args else None
    measured = Measurements({})  # DVC wants its output from a control that is off too
    if control is None or control.is_on(study.params):
        model = PinnedModel.read(study.model).load(run.device)
        measure = control.measure if control else cross_task
        measured = measure(Experiment.read(study, model, run.checkpoint("work")))
    record(study, measured, run.device, control.name if control else None)


if __name__ == "__main__":
    before_stage(set_aside_removed_tasks)
    run_stage(main, parallel=True)
