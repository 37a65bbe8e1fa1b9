"""Write down the settings that params.yaml may leave out, for later stages to depend on."""

from innerworks.circuits.study.controls import CircuitsFile
from innerworks.circuits.study.layout import Study
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run[CircuitsFile]) -> None:
    """Write data/circuits/plan."""
    Study(run.params.circuits).write_plans()


if __name__ == "__main__":
    run_stage(main, CircuitsFile)
