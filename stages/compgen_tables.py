"""Gather the results of every task and seed."""

from innerworks.compgen.study.summary import summarise
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run) -> None:
    """Write metrics/compgen and metrics/compgen.json."""
    summarise(run.params.compgen)


if __name__ == "__main__":
    run_stage(main)
