"""Draw the figures of the circuits study from its tables."""

from innerworks.pipeline.stage import run_stage
from innerworks.report.circuits.build import build

if __name__ == "__main__":
    run_stage(lambda run: build())
