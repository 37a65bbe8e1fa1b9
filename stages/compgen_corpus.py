"""Generate the corpus, or read one from disk, and store its splits."""

from innerworks.compgen.study.params import CompgenFile
from innerworks.compgen.study.preparation import prepare_corpus
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run[CompgenFile]) -> None:
    """Write data/compgen/corpus, and the part of it that masks learn from."""
    prepare_corpus(run.params.compgen)


if __name__ == "__main__":
    run_stage(main, CompgenFile)
