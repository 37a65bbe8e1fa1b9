"""Turn scores and measurements into the tables and headline metrics of the circuits study."""

from innerworks.circuits.study.layout import Study, set_aside_removed_tasks
from innerworks.circuits.study.summary import summarise
from innerworks.pipeline.leftovers import before_stage
from innerworks.pipeline.lineage import trace
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run) -> None:
    """Write metrics/circuits and metrics/circuits.json."""
    summarise(Study(run.params.circuits), trace("circuits_statistics"))


if __name__ == "__main__":
    before_stage(set_aside_removed_tasks)
    run_stage(main)
