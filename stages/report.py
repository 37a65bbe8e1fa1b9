"""Put both studies' figures and tables on one page: plots/report.html."""

from pathlib import Path

from innerworks.pipeline.stage import Run, run_stage
from innerworks.project.repository import opened, recorded_stages
from innerworks.report.page import write_page


def main(run: Run) -> None:
    """Write the page, with each figure traced through dvc.lock."""
    # DVC records each stage as it ends, so the lock already holds everything that this one depends on.
    with opened(Path.cwd()) as repo:
        stages = recorded_stages(repo)
    write_page(Path.cwd(), stages=stages)


if __name__ == "__main__":
    run_stage(main)
