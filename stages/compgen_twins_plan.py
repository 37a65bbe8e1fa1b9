"""Write down what the twins are asked for.

DVC refuses a stage that lists a key which params.yaml lacks, and `compgen.twins` may be left out. So the
twins and their curves each depend on a file, which changes only when their own settings do.
"""

from innerworks.compgen.study.layout import write_twins_plan
from innerworks.compgen.study.params import CompgenFile
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run[CompgenFile]) -> None:
    """Write data/compgen/twins_plan."""
    write_twins_plan(run.params.compgen)


if __name__ == "__main__":
    run_stage(main, CompgenFile)
