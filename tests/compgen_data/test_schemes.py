"""The authors' label scheme: on sentences of ours, as a property of any sentence, and against their files."""

import json
import re
from functools import cache

import numpy as np
import pytest
from nltk import BottomUpLeftCornerChartParser

from innerworks.compgen.data import surface
from innerworks.compgen.data.concepts import concepts_of, label_matrix, label_names
from innerworks.compgen.data.generate import to_example
from innerworks.compgen.data.grammar import build_grammar
from innerworks.compgen.data.lexicon import SMALLEST, choose_lexicon
from innerworks.compgen.data.patterns import SINGLE_CLAUSES, Shares
from innerworks.core.errors import InputError

#        0    1    2   3    4  5   6    7  8   9    10 11  12 13 14  15
CHAIN = "Liam gave the girl in the room on the hill a hat in a box ."


def test_the_authors_bracket_the_first_head_and_no_other(readings, marked):
    (example,) = readings(CHAIN)
    assert marked(example, "constituency.all", "authors") == {
        "NP0.first": [0, 2, 10],
        "NP0.last": [0, 9, 14],
        "NP1.first": [2, 5, 10, 13],
        "NP1.last": [3, 9, 11, 14],
        "NP2.first": [8],
        "NP2.last": [9],
        "PP1.first": [4, 12],
        "PP1.last": [9, 14],
        "PP2.first": [7],
        "PP2.last": [9],
        "VP.first": [1],
        "VP.last": [14],
    }


def test_their_modification_is_the_phrases_that_have_a_pp_and_the_pps(readings, marked):
    (example,) = readings(CHAIN)
    assert marked(example, "constituency.iobj-mod", "authors") == {
        **{"NP0.first": [2], "PP1.first": [4], "NP1.first": [5], "PP2.first": [7]},
        **{f"{phrase}.last": [9] for phrase in ("NP0", "PP1", "NP1", "PP2")},
    }
    assert marked(example, "constituency.dobj-mod", "authors") == {
        **{"NP0.first": [10], "PP1.first": [12]},
        **{"NP0.last": [14], "PP1.last": [14]},
    }


def test_only_a_chains_first_link_belongs_to_its_position(readings, marked):
    (example,) = readings(CHAIN)
    assert marked(example, "dependency.iobj-mod", "authors") == {"nmod.head": [3], "nmod.dependent": [6]}
    assert marked(example, "dependency.mod", "authors") == {
        "nmod.head": [3, 6, 11],
        "nmod.dependent": [6, 9, 14],
    }


@pytest.mark.parametrize(
    ("sentence", "starts"),
    [
        ("A cup was found by Emma .", [2]),
        ("Emma wanted to sleep .", [1, 2]),
        ("Mia said that Liam ran .", [1, 4]),
    ],
)
def test_a_clause_has_one_verb_phrase(readings, marked, sentence, starts):
    (example,) = readings(sentence)
    assert marked(example, "constituency.all", "authors")["VP.first"] == starts


def test_their_labels_are_some_of_ours_and_their_brackets_balance(generated):
    for example in generated["scrub"][:300]:
        for concept in concepts_of("pp_iobj"):
            theirs, nested = (label_matrix(example, concept, scheme) for scheme in ("authors", "nested"))
            assert (theirs <= nested).all() and theirs.any() == nested.any()
            if concept in ("dependency.all", "dependency.mod"):
                assert np.array_equal(theirs, nested)
            elif concept.endswith("mod"):
                assert np.array_equal(theirs.sum(0)[::2], theirs.sum(0)[1::2]), example.source


def test_an_unknown_scheme_is_named(generated):
    with pytest.raises(InputError, match="'flat'. Write nested or authors"):
        label_matrix(generated["scrub"][0], "dependency.all", "flat")


THEIR_COLUMNS = {
    "constituency": [
        f"{phrase}.{end}"
        for phrase in ("NP0", "NP1", "NP2", "NP3", "NP4", "VP", "PP1", "PP2", "PP3", "PP4")
        for end in ("first", "last")
    ],
    "dependency": label_names("dependency.all"),
}
# The shapes of the sentences in which their PP-SUBJ files depart from their own scheme, and how many do.
DEPTH_SKIPPED = r"n(pn)+w.*|.*vn(pn)+\."  # a passive's subject or a transitive's object has NP2 for NP1
SUBJECT_MISSED = r"n(pn)+wv[tnN].*"  # in a passive dative, the PP's noun is taken for the subject
SLIPS = {
    "constituency.all": (DEPTH_SKIPPED, 119),
    "constituency.subj-mod": (r"npnpnw.*|" + SUBJECT_MISSED, 15),
    "constituency.dobj-mod": (r".vnpnpn\.", 5),
    "constituency.mod": (r"npn.*|.vnpnpn\.", 43),
    "dependency.all": (r"[nN](pn)*wv(b.)?\.|" + SUBJECT_MISSED, 228),  # a simple passive has nsubj and obj
    "dependency.subj-mod": (SUBJECT_MISSED, 8),
}


@cache
def any_position_parser():
    anywhere = {"pp": dict.fromkeys(("subj", "iobj", "dobj", "by"), 0.5)}
    shares = Shares(SINGLE_CLAUSES, anywhere, deeper=(0.5, 0.5, 0))
    return BottomUpLeftCornerChartParser(build_grammar(choose_lexicon(SMALLEST), shares, {}))


@cache
def parsed(shape):
    """Our grammar's reading of a sentence of this shape, with words of our lexicon in place of theirs."""
    construction = surface.construction(shape)
    dative = construction.endswith(("dative", "double_object"))
    verb = {"wv": "was given" if dative else "was eaten", "v": "gave" if dative else "ate"}
    words = verb | {"pn": "in a room", "n": "a child", "N": "Emma", "t": "to", "b": "by", ".": "."}
    parts = [words[letters] for letters in re.findall("wv|pn|.", shape)]
    if dative:  # what is given is no child
        nouns = [index for index, part in enumerate(parts) if part in ("a child", "Emma")]
        parts[nouns[{"passive_to_dative": 0, "double_object": 2}.get(construction, 1)]] = "a book"
    (root,) = any_position_parser().parse(" ".join(parts).split())
    return to_example(root[0], labelled=True)


@pytest.mark.parametrize(
    ("pattern", "concept"),
    [(pattern, concept) for pattern in ("pp_iobj", "pp_subj") for concept in concepts_of(pattern)],
)
def test_their_sentences_get_their_labels_but_for_their_slips(public, pattern, concept):
    kind, _, variant = concept.partition(".")
    name = f"val_span_leace_{kind}_{variant.replace('-', '')}".removesuffix("_all")
    folder = public / "cg-interp-labels" / pattern.replace("_", "-")
    if not folder.is_dir():
        pytest.skip(f"{folder} is absent")
    sentences, rows = ((folder / f"{name}_{part}.txt").read_text().splitlines() for part in ("en", "label"))
    columns = [THEIR_COLUMNS[kind].index(label) for label in label_names(concept)]
    differing = []
    for sentence, row in zip(sentences, rows, strict=True):
        shape = surface.shape(sentence.split()[:-1])
        theirs = np.array([json.loads(token) for token in row.split("\t")])
        ours = np.zeros_like(theirs)  # <bos>, the tag and <eos> have no label
        ours[1:-2, columns] = label_matrix(parsed(shape), concept, "authors")
        if not np.array_equal(ours, theirs):
            differing.append(shape)
    slips, count = SLIPS.get(concept, ("", 0)) if pattern == "pp_subj" else ("", 0)
    assert [shape for shape in differing if not re.fullmatch(slips, shape)] == []
    assert (len(sentences), len(differing)) == (1000, count)
