"""Proofs by parsing, with a grammar apart from the generator's that lets any noun be modified."""

from functools import cache

import pytest
from nltk import CFG, BottomUpLeftCornerChartParser

from innerworks.compgen.data.generate import generate_corpus
from innerworks.compgen.data.lexicon import choose_lexicon

PARSER = BottomUpLeftCornerChartParser(
    CFG.fromstring("""
        ROOT -> S '.'
        S -> subj VP
        VP -> ACTIVE | 'was' PASSIVE | 'was' PASSIVE 'by' agent
        ACTIVE -> 'unergative' | 'omissible' | 'unaccusative' | TRANSITIVE dobj
        ACTIVE -> 'dative' iobj dobj | 'dative' dobj 'to' iobj | 'saying' 'that' S | 'control' 'to' ACTIVE
        PASSIVE -> TRANSITIVE | 'dative' dobj | 'dative' 'to' iobj
        TRANSITIVE -> 'transitive' | 'omissible' | 'unaccusative'
        subj -> NP
        dobj -> NP
        iobj -> NP
        agent -> NP
        NP -> 'noun' | 'noun' PP | 'noun' RELATIVE
        PP -> 'preposition' NP
        RELATIVE -> 'that' ACTIVE | 'that' subj TRANSITIVE | 'that' subj 'dative' 'to' iobj
    """)
)
LEXICON = choose_lexicon()
TAGS = {
    **{word: word for word in ("was", "by", "to", "that", ".")},
    **dict.fromkeys(("in", "on", "beside"), "preposition"),
    **{noun: "noun" for nouns in LEXICON.nouns.values() for noun in nouns},
    **{
        form: name
        for name, verbs in LEXICON.verbs.items()
        for verb in verbs
        for form in (verb.base, verb.past, verb.participle)
    },
}


def tags(example):
    return tuple(TAGS[word] for word in example.source if word.lower() not in ("a", "the"))


@cache
def modified_positions(sentence_tags):
    """The (modifier, position) pairs in a sentence's parse, which must be its only one."""
    (tree,) = PARSER.parse(sentence_tags)
    return {
        (node[0][1].label(), node.label())
        for node in tree.subtrees(lambda node: node.label() in ("subj", "dobj", "iobj", "agent"))
        if len(node[0]) == 2
    }


def held_out_structures(example):
    return {pair for pair in modified_positions(tags(example)) if pair[1] != "dobj"}


@pytest.mark.parametrize("split", ["train", "validation", "test"])
def test_only_direct_objects_are_modified_in_distribution(generated, split):
    found = set().union(*(modified_positions(tags(example)) for example in generated[split]))
    assert found == {("PP", "dobj"), ("RELATIVE", "dobj")}


@pytest.mark.parametrize("part", ["mask", "validation", "gen"])
@pytest.mark.parametrize("position", ["iobj", "subj"])
def test_every_generalisation_sentence_has_its_own_structure_only(generated, position, part):
    assert all(held_out_structures(e) == {("PP", position)} for e in generated[f"pp_{position}.{part}"])


def test_scrubbing_sentences_are_a_third_of_each_kind(generated):
    kinds = [held_out_structures(example) for example in generated["scrub"]]
    assert [kinds.count(kind) for kind in (set(), {("PP", "iobj")}, {("PP", "subj")})] == [300, 300, 300]


def test_hints_add_relative_clauses_to_train_and_change_nothing_else(tiny_sizes):
    plain, hinted = (generate_corpus(**tiny_sizes, hints=hints) for hints in (0, 401))
    assert {**hinted.splits, "train": None} == {**plain.splits, "train": None}
    known = {example.source for example in plain["train"]}
    added = [held_out_structures(example) for example in hinted["train"] if example.source not in known]
    assert len(hinted["train"]) == len(known) + 401
    assert (added.count({("RELATIVE", "iobj")}), added.count({("RELATIVE", "subj")})) == (201, 200)


def test_the_grammar_gives_a_sentence_one_target(tiny_sizes, readings):
    corpus = generate_corpus(**tiny_sizes, hints=60)
    by_structure = {tags(example): example for examples in corpus.splits.values() for example in examples}
    assert len(by_structure) > 150
    for example in by_structure.values():
        assert [reading.targets for reading in readings(" ".join(example.source))] == [example.targets]
