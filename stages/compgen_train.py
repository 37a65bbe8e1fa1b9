"""Train one base model. Arguments: task, seed."""

from innerworks.compgen.study.base_model import train_base_model
from innerworks.compgen.study.layout import Cell
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run) -> None:
    """Write models/compgen/base/TASK-SEED."""
    cell = Cell.from_args(run.args)
    train_base_model(run.params.compgen, cell, device=run.device, checkpoint=run.checkpoint("work"))


if __name__ == "__main__":
    run_stage(main, parallel=True)
