"""Draw the figures of the compgen study from its tables."""

from innerworks.pipeline.stage import Run, run_stage
from innerworks.report.compgen.build import build
from innerworks.report.contents import copy_for_git

# The figures that `dvc plots diff` compares, or that the docs show. Every corpus has the last.
TRACKED = [
    "scrubbing_pp_iobj",
    "scrubbing_pp_subj",
    "dynamics_pp_iobj",
    "dynamics_pp_subj",
    "mask_controls",
    "budget_pp_iobj",
    "twins",
    "placebos",
    "loss",
]


def main(run: Run) -> None:
    """Write plots/compgen, and copy the figures that git tracks."""
    build()
    copy_for_git("compgen", TRACKED)


if __name__ == "__main__":
    run_stage(main)
