"""Write down what the sweep is asked for.

DVC refuses a stage that lists a key which params.yaml lacks, and `compgen.sweep` may be left out. So the
sweep depends on this file, which changes only when its own settings do.
"""

from innerworks.compgen.study.layout import write_sweep_plan
from innerworks.compgen.study.params import CompgenFile
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run[CompgenFile]) -> None:
    """Write data/compgen/sweep_plan.json."""
    write_sweep_plan(run.params.compgen)


if __name__ == "__main__":
    run_stage(main, CompgenFile)
