"""Build and prove one base model's twins. Arguments: task, seed.

The twins' settings come from the plan files, since those, and not params.yaml, are what DVC records.
"""

from innerworks.compgen.study.layout import Cell, with_planned_twins
from innerworks.compgen.study.params import CompgenFile
from innerworks.compgen.study.subnetworks import worker_bytes
from innerworks.compgen.study.twins import build_twins
from innerworks.pipeline.stage import Run, run_stage
from innerworks.probing.optimise import number_type


def is_off(run: Run[CompgenFile]) -> bool:
    """Whether this task has no twins."""
    return Cell.from_args(run.args).task not in with_planned_twins(run.params.compgen).twins.tasks


def main(run: Run[CompgenFile]) -> None:
    """Write models/compgen/twins/TASK-SEED."""
    params, cell = with_planned_twins(run.params.compgen), Cell.from_args(run.args)
    if not is_off(run):
        run.announce(number_type(run.device, params.train.precision))
    build_twins(params, cell, device=run.device, checkpoint=run.checkpoint("work"), check=False)


if __name__ == "__main__":
    run_stage(
        main,
        CompgenFile,
        parallel=True,
        worker_bytes=lambda run: worker_bytes(run.params.compgen),
        is_off=is_off,
    )
