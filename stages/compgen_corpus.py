"""Generate the corpus, or read one from disk, and store its splits."""

import logging

from innerworks.compgen.corpus import Corpus
from innerworks.compgen.data.foreign import read_corpus
from innerworks.compgen.data.generate import generate_corpus
from innerworks.compgen.data.statistics import split_table, unknown_words
from innerworks.compgen.design import CORPUS
from innerworks.pipeline.files import write_table
from innerworks.pipeline.params.compgen import GRAMMAR, CorpusParams
from innerworks.pipeline.stage import Run, run_stage

logger = logging.getLogger("innerworks")


def make_corpus(params: CorpusParams) -> Corpus:
    if params.source == GRAMMAR:
        sizes = params.sizes.model_dump()
        return generate_corpus(
            seed=params.seed, lexicon_size=params.lexicon_size, hints=params.hints, **sizes
        )
    return read_corpus(params.source, seed=params.seed, train_from=params.train_from)


def main(run: Run) -> None:
    corpus = make_corpus(run.params.compgen.corpus)
    for note in corpus.notes:
        logger.info(note)
    corpus.save(CORPUS)
    write_table(CORPUS / "corpus.csv", split_table(corpus))
    write_table(CORPUS / "unknown_words.csv", unknown_words(corpus))


if __name__ == "__main__":
    run_stage(main)
