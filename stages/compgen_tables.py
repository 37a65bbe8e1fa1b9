"""Gather the results of every task and seed."""

from innerworks.analysis.compgen.summary import set_aside_removed_cells, summarise
from innerworks.compgen.study.params import CompgenFile
from innerworks.pipeline.lineage import trace
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run[CompgenFile]) -> None:
    """Write metrics/compgen and metrics/compgen.json."""
    summarise(run.params.compgen, origin=trace("compgen_tables"))


if __name__ == "__main__":
    run_stage(main, CompgenFile, tidy=set_aside_removed_cells)
