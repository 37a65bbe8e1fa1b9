"""Draw the compgen study's figures and tables from metrics/compgen."""

from pathlib import Path

from innerworks.pipeline.stage import Run, run_stage
from innerworks.report.compgen.study import write_report


def main(run: Run) -> None:
    write_report(Path("metrics/compgen"), Path("plots/compgen"))


if __name__ == "__main__":
    run_stage(main)
