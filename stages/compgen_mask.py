"""Train one base model's masks. Arguments: task, seed."""

from innerworks.compgen.study.layout import Cell
from innerworks.compgen.study.subnetworks import find_subnetworks
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run) -> None:
    """Write models/compgen/masks/TASK-SEED."""
    cell = Cell.from_args(run.args)
    find_subnetworks(run.params.compgen, cell, device=run.device, checkpoint=run.checkpoint("work"))


if __name__ == "__main__":
    run_stage(main, parallel=True)
