"""Sweep the budget of one base model's masks. Arguments: task, seed.

The sweep's settings come from the plan file, since that, and not params.yaml, is what DVC records.
"""

from innerworks.compgen.study.layout import Cell, with_planned_sweep
from innerworks.compgen.study.params import CompgenFile
from innerworks.compgen.study.subnetworks import worker_bytes
from innerworks.compgen.study.sweep import sweep_budget
from innerworks.pipeline.stage import Run, run_stage
from innerworks.probing.optimise import number_type


def is_off(run: Run[CompgenFile]) -> bool:
    """Whether the sweep leaves this model out."""
    cell = Cell.from_args(run.args)
    return (cell.task, cell.seed) not in with_planned_sweep(run.params.compgen).swept()


def main(run: Run[CompgenFile]) -> None:
    """Write data/compgen/sweep/TASK-SEED."""
    params, cell = with_planned_sweep(run.params.compgen), Cell.from_args(run.args)
    if not is_off(run):
        run.announce(number_type(run.device, params.masks.precision))
    sweep_budget(params, cell, device=run.device, checkpoint=run.checkpoint("work"), check=False)


if __name__ == "__main__":
    run_stage(
        main,
        CompgenFile,
        parallel=True,
        worker_bytes=lambda run: worker_bytes(run.params.compgen),
        is_off=is_off,
    )
