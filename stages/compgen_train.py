"""Train one base model. Arguments: task, seed."""

from innerworks.compgen.study.base_model import train_base_model
from innerworks.compgen.study.layout import Cell
from innerworks.compgen.study.params import CompgenFile
from innerworks.pipeline.stage import Run, run_stage
from innerworks.probing.optimise import number_type


def main(run: Run[CompgenFile]) -> None:
    """Write models/compgen/base/TASK-SEED."""
    params, cell, kept = run.params.compgen, Cell.from_args(run.args), run.checkpoint("work")
    run.announce(number_type(run.device, params.train.precision))
    train_base_model(
        params, cell, device=run.device, checkpoint=kept, compile=run.params.run.compile, check=False
    )


if __name__ == "__main__":
    run_stage(main, CompgenFile, parallel=True)
