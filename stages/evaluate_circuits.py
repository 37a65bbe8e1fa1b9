"""Evaluate every circuit on every task's held-out pairs; or, given a control's name, run that control."""

from dataclasses import replace

from innerworks.circuits.experiments import Experiments
from innerworks.circuits.measurements import Measurements
from innerworks.circuits.scores import Scores
from innerworks.circuits.source import ModelSource
from innerworks.pipeline.environment import environment
from innerworks.pipeline.files import write_json
from innerworks.pipeline.stage import Run, run_stage
from innerworks.pipeline.workers import is_leader
from stages.circuit_files import EVALUATION, MEASUREMENTS, MODEL, all_pairs, control_folder, scores_path


def _experiments(run: Run) -> Experiments:
    params = run.params.circuits
    return Experiments(
        model=ModelSource.read(MODEL).load(run.device),
        pairs=all_pairs(params),
        scores={task: Scores.load(scores_path(task)) for task in params.all_tasks},
        share=params.share,
        seed=params.seed,
        checkpoint=run.checkpoint("work"),
    )


def _control(run: Run, name: str) -> Measurements:
    setting = getattr(run.params.circuits.controls, name)
    if not setting:
        return Measurements({})
    experiments = _experiments(run)
    if name == "sizes":
        return experiments.sizes()
    if name == "mean_ablation":
        return experiments.matrix("mean")
    if name == "exact_edges":
        return experiments.exact_edges(setting)
    eap = experiments.eap_scores()
    if is_leader():
        for task, scores in eap.items():
            scores.save(scores_path(task, control_folder(name)))
    return replace(experiments, scores=eap).matrix()


def main(run: Run) -> None:
    if run.args:
        folder, measured = control_folder(run.args[0]), _control(run, run.args[0])
    else:
        controls = run.params.circuits.controls
        folder, measured = EVALUATION, _experiments(run).cross_task(controls.random_circuits, controls.core)
    if is_leader():
        measured.save(folder / MEASUREMENTS)
        write_json(folder / "environment.json", "environment", environment(run.device))


if __name__ == "__main__":
    run_stage(main, parallel=True)
