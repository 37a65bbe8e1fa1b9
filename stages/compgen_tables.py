"""Gather the results of every task and seed."""

from innerworks.compgen.study.summary import set_aside_removed_cells, summarise
from innerworks.pipeline.leftovers import before_stage
from innerworks.pipeline.lineage import trace
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run) -> None:
    """Write metrics/compgen and metrics/compgen.json."""
    summarise(run.params.compgen, origin=trace("compgen_tables"))


if __name__ == "__main__":
    before_stage(set_aside_removed_cells)
    run_stage(main)
