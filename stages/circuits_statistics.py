"""Turn scores and measurements into the tables and headline metrics of the circuits study."""

from innerworks.circuits.study.layout import Study
from innerworks.circuits.study.summary import summarise
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run) -> None:
    """Write metrics/circuits and metrics/circuits.json."""
    summarise(Study(run.params.circuits))


if __name__ == "__main__":
    run_stage(main)
