from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from innerworks.compgen.data.concepts import label_matrix
from innerworks.compgen.data.generate import generate_corpus


@settings(max_examples=4)
@given(seed=st.integers(0, 99), stable=st.booleans())
def test_they_change_no_other_split_and_share_no_sentence_that_is_scored(tiny_sizes, seed, stable):
    options = tiny_sizes | {"seed": seed, "stable_splits": stable, "lexicon_size": 26}
    pooled, corpus = (generate_corpus(**options, scrub_per_pattern=own) for own in (False, True))
    assert {name: corpus[name] for name in pooled.splits} == pooled.splits
    for pattern in corpus.patterns:
        fitted, probed = corpus[f"{pattern}.scrub"], corpus[f"{pattern}.scrub_test"]
        assert (len(fitted), len(probed)) == (tiny_sizes["scrub"], tiny_sizes["scrub_test"])
        sources = [e.source for e in (*fitted, *probed, *corpus["test"], *corpus[f"{pattern}.gen"])]
        assert len(set(sources)) == len(sources)


@pytest.fixture(scope="module")
def corpus(tiny_sizes):
    return generate_corpus(**tiny_sizes | {"scrub": 1500}, scrub_per_pattern=True)


@pytest.mark.parametrize(
    ("pattern", "constructions", "positions", "without_pp"),
    [("pp_iobj", 3, {"iobj", "dobj", "by"}, 0.57), ("pp_subj", 9, {"subj", "dobj"}, 0.66)],
)
def test_they_are_drawn_like_the_authors(corpus, pattern, constructions, positions, without_pp):
    examples = corpus[f"{pattern}.scrub"]
    assert len({e.construction for e in examples} - {"complement", "infinitive"}) == constructions
    assert not any("that" in e.source for e in examples)
    labels = {label for e in examples for token in e.labels for label in token}
    assert {label.partition("@")[2] for label in labels} == {"", *positions}
    depths = Counter(e.pp_depth for e in examples)
    assert max(depths) == 2 and depths[0] / len(examples) == pytest.approx(without_pp, abs=0.035)
    assert all(label_matrix(e, "dependency.mod", "authors").any() == bool(e.pp_depth) for e in examples)
