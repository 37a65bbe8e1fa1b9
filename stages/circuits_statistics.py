"""Turn scores and measurements into the tables and headline metrics of the circuits study."""

from innerworks.analysis.circuits.summary import summarise
from innerworks.circuits.study.controls import CircuitsFile
from innerworks.circuits.study.layout import Study, set_aside_removed_tasks
from innerworks.pipeline.lineage import trace
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run[CircuitsFile]) -> None:
    """Write metrics/circuits and metrics/circuits.json."""
    summarise(Study(run.params.circuits), trace("circuits_statistics"))


if __name__ == "__main__":
    run_stage(main, CircuitsFile, tidy=set_aside_removed_tasks)
