"""Step 1: generate the corpus or read the user's, and store it with its statistics."""

import logging
from pathlib import Path

from innerworks.compgen.data.concepts import check_kinds
from innerworks.compgen.data.corpus import Corpus
from innerworks.compgen.data.generate import generate_corpus
from innerworks.compgen.data.own_corpus import read_corpus
from innerworks.compgen.data.statistics import split_table, unknown_words
from innerworks.compgen.study.layout import CORPUS, MASK_SPLITS, corpus_origin
from innerworks.compgen.study.params import GRAMMAR, CompgenParams
from innerworks.core.files import write_table

logger = logging.getLogger(__name__)


def prepare_corpus(params: CompgenParams, root: str | Path = ".") -> Corpus:
    """Generate or read the corpus that `params.corpus` describes, and save it for the later steps.

    Args:
        params: The `compgen` section of params.yaml.
        root: The folder under which `data/compgen/` is written.

    Returns:
        The corpus.
    """
    wanted = params.corpus
    check_kinds(params.scrub.concepts or ())  # now, and not after hours of training
    origin = corpus_origin(params, root)
    facts = origin.facts()
    if wanted.source == GRAMMAR:
        options = wanted.model_dump(
            include={"seed", "lexicon_size", "hints", "stable_splits", "scrub_per_pattern", "patterns"}
        )
        corpus = generate_corpus(**options, **wanted.sizes.model_dump())
    else:
        options = wanted.model_dump(include={"seed", "train_from", "files", "columns"})
        corpus = read_corpus(wanted.source, **options)
    for note in corpus.notes:
        logger.info(note)

    origin.write(None)
    corpus.save(root / CORPUS)
    write_table(root / CORPUS / "corpus.csv", split_table(corpus))
    write_table(root / CORPUS / "unknown_words.csv", unknown_words(corpus))
    for_masks = {name: corpus[name] for name in corpus.splits if name == "train" or name.endswith(".mask")}
    Corpus(for_masks, corpus.patterns, corpus.tasks).save(root / MASK_SPLITS, copy_from=root / CORPUS)
    origin.write(facts)
    return corpus
