"""Score one base model and its subnetworks, and scrub them. Arguments: task, seed."""

from innerworks.compgen.study.layout import Cell
from innerworks.compgen.study.params import CompgenFile
from innerworks.compgen.study.scoring import score_and_scrub
from innerworks.compgen.study.subnetworks import worker_bytes
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run[CompgenFile]) -> None:
    """Write data/compgen/results/TASK-SEED."""
    cell = Cell.from_args(run.args)
    run.announce("float32")
    score_and_scrub(
        run.params.compgen, cell, device=run.device, checkpoint=run.checkpoint("work"), check=False
    )


if __name__ == "__main__":
    run_stage(main, CompgenFile, parallel=True, worker_bytes=lambda run: worker_bytes(run.params.compgen))
