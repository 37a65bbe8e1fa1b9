"""Tidy tables that describe a corpus: its constructions beside the authors' data, and its unknown words."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from innerworks.compgen.data import surface
from innerworks.compgen.data.corpus import Corpus, Example, Tokens

# `describe` on the data of Kumon and Yanaka (ynklab/CG_interp, f41e09c, MIT licence). "test" is their four
# dev and test files, 40,000 lines; each pattern is the first 10,000 lines of its generalisation file.
PUBLISHED_SPLITS = ("test", "pp_iobj.gen", "pp_subj.gen")
PUBLISHED = {
    "mean_length": (8.45, 12.77, 10.7),
    "has_passive": (48.3, 40.71, 50.97),
    "has_recipient": (47.19, 100.0, 34.79),
    "has_pp": (14.47, 100.0, 100.0),
    "has_complement": (15.84, 0.0, 9.77),
    "has_infinitive": (8.57, 0.0, 6.32),
    "has_relative_clause": (4.07, 0.0, 2.46),
    "has_nested_pp": (2.78, 21.04, 10.19),
    "main_intransitive": (6.04, 0.0, 17.26),
    "main_transitive": (13.53, 0.0, 10.43),
    "main_to_dative": (7.43, 29.78, 4.86),
    "main_double_object": (7.6, 29.51, 4.62),
    "main_passive": (15.19, 0.0, 25.43),
    "main_passive_double_object": (12.78, 0.0, 9.91),
    "main_passive_to_dative": (11.98, 40.71, 10.9),
    "main_infinitive": (7.54, 0.0, 5.71),
    "main_complement": (14.49, 0.0, 8.93),
    "main_unknown": (3.42, 0.0, 1.95),
}


def describe(sentences: Sequence[Tokens]) -> dict[str, float]:
    """Describe sentences from their words alone, so that data with and without trees is measured alike.

    Args:
        sentences: The words of each sentence.

    Returns:
        The mean length in tokens, and the percentage of sentences with each feature and main clause.
    """
    counts: Counter[str] = Counter()
    for shape, copies in Counter(map(surface.shape, sentences)).items():
        counts[f"main_{surface.construction(shape)}"] += copies
        counts["has_nested_pp"] += copies * (surface.pp_depth(shape) > 1)
        for feature, pattern in surface.FEATURES.items():
            counts[f"has_{feature}"] += copies * bool(re.search(pattern, shape))
    shares = {measure: 100 * counts[measure] / len(sentences) for measure in PUBLISHED}
    return shares | {"mean_length": sum(map(len, sentences)) / len(sentences)}


def split_table(corpus: Corpus) -> pd.DataFrame:
    """Describe a corpus's training, test and generalisation sentences beside Kumon and Yanaka's.

    Args:
        corpus: A generated corpus, or your own.

    Returns:
        A table with the columns `corpus` ("ours" or "published"), `split`, `measure` and `value`.
    """
    rows = [
        ("ours", split, measure, value)
        for split in ("train", "test", *(f"{pattern}.gen" for pattern in corpus.patterns))
        for measure, value in describe([e.source for e in corpus[split]]).items()
    ]
    rows += [
        ("published", split, measure, values[column])
        for column, split in enumerate(PUBLISHED_SPLITS)
        if split in corpus
        for measure, values in PUBLISHED.items()
    ]
    return pd.DataFrame(rows, columns=["corpus", "split", "measure", "value"])


def unknown_words(corpus: Corpus) -> pd.DataFrame:
    """Count, for each split and side (source, mt, sp), the words that `train` lacks on that side.

    A model cannot read or write them, so `sentences_affected` bounds its exact match.
    """
    known = {side: {word for line in lines for word in line} for side, lines in _sides(corpus["train"])}
    rows = []
    for split, examples in corpus.splits.items():
        for side, lines in _sides(examples) if split != "train" else ():
            affected = [line for line in lines if not known[side].issuperset(line)]
            unknown = Counter(word for line in affected for word in line if word not in known[side])
            frequent = " ".join(word for word, _ in unknown.most_common(5))
            rows.append((split, side, len(lines), len(affected), unknown.total(), len(unknown), frequent))
    columns = "split side sentences sentences_affected unknown_tokens unknown_types most_frequent"
    return pd.DataFrame(rows, columns=columns.split())


def _sides(examples: Sequence[Example]) -> Iterator[tuple[str, list[Tokens]]]:
    yield "source", [e.source for e in examples]
    for task in examples[0].targets:
        yield task, [e.targets[task] for e in examples]
