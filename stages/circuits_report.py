"""Draw the figures of the circuits study from its tables."""

from innerworks.pipeline.stage import Run, run_stage
from innerworks.report.circuits.build import build


def main(run: Run) -> None:
    """Write plots/circuits."""
    build()


if __name__ == "__main__":
    run_stage(main)
