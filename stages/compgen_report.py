"""Draw the figures of the compgen study from its tables."""

from innerworks.pipeline.stage import Run, run_stage
from innerworks.report.compgen.build import build


def main(run: Run) -> None:
    """Write plots/compgen."""
    build()


if __name__ == "__main__":
    run_stage(main)
