"""Link to the local weights and word problems that the params name, so that DVC can watch them."""

from innerworks.circuits.study.controls import CircuitsFile
from innerworks.pipeline.local_files import link_local_files
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run[CircuitsFile]) -> None:
    """Write data/circuits/links."""
    link_local_files(run.params.model_dump())


if __name__ == "__main__":
    run_stage(main, CircuitsFile)
