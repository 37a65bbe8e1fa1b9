"""Train one base model's masks. Arguments: task, seed."""

from innerworks.compgen.study.layout import Cell
from innerworks.compgen.study.params import CompgenFile
from innerworks.compgen.study.subnetworks import find_subnetworks, worker_bytes
from innerworks.pipeline.stage import Run, run_stage
from innerworks.probing.optimise import number_type


def main(run: Run[CompgenFile]) -> None:
    """Write models/compgen/masks/TASK-SEED."""
    params, cell, kept = run.params.compgen, Cell.from_args(run.args), run.checkpoint("work")
    run.announce(number_type(run.device, params.masks.precision))
    find_subnetworks(
        params, cell, device=run.device, checkpoint=kept, compile=run.params.run.compile, check=False
    )


if __name__ == "__main__":
    run_stage(main, CompgenFile, parallel=True, worker_bytes=lambda run: worker_bytes(run.params.compgen))
