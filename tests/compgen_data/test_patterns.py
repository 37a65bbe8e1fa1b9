"""The relative-clause pattern, and patterns and kinds of concept that a user declares."""

import pytest
from nltk import BottomUpLeftCornerChartParser

from innerworks.compgen.data import generate
from innerworks.compgen.data.concepts import concepts_of, label_names, occurs
from innerworks.compgen.data.generate import generate_corpus, to_example
from innerworks.compgen.data.grammar import build_grammar
from innerworks.compgen.data.japanese import PARTICLES
from innerworks.compgen.data.lexicon import choose_lexicon
from innerworks.compgen.data.logical_form import same_meaning
from innerworks.compgen.data.patterns import MODIFIED_RECIPIENTS, PAPER_PATTERNS, PATTERNS, Pattern
from innerworks.core.errors import InputError

PASSIVES = {"passive": 1, "passive_to_dative": 1, "passive_double_object": 1}
FURTHER = {
    "rc_iobj": Pattern("rc", "iobj", MODIFIED_RECIPIENTS),
    "pp_by": Pattern("pp", "by", PASSIVES),
    "rc_by": Pattern("rc", "by", PASSIVES),
}


@pytest.fixture(scope="module")
def read():
    parser = BottomUpLeftCornerChartParser(
        build_grammar(choose_lexicon(), kinds={"rc_subj": PATTERNS["rc_subj"]})
    )

    def only_reading(sentence):
        (root,) = parser.parse((sentence[0].lower() + sentence[1:]).split())
        return to_example(root[0], labelled=True, modifiers=["rc"])

    return only_reading


@pytest.mark.parametrize(
    ("sentence", "right", "wrong"),
    [
        (
            "The girl that slept broke a cup .",
            "眠っ た 少女 が カップ を 壊し た 。",
            "カップ を 壊し た 少女 が 眠っ た 。",
        ),
        (
            "A pen that Liam gave to Mia rolled .",
            "リアム が ミア に 与え た ペン が 転がっ た 。",
            "リアム が 転がっ た ペン を ミア に 与え た 。",
        ),
    ],
)
def test_the_wrong_rule_takes_the_relative_clause_for_the_main_one(read, sentence, right, wrong):
    example = read(sentence)
    assert (" ".join(example.targets["mt"]), " ".join(example.wrong["mt"])) == (right, wrong)


def test_in_a_logical_form_it_hangs_the_noun_on_the_other_verb(read):
    example = read("The girl that slept wanted to eat .")
    rest = "AND sleep . agent 3 1 AND want . agent 4 1 AND want . xcomp 4 6 AND eat . agent 6 1"
    assert " ".join(example.targets["sp"]) == f"* girl 1 ; girl . nmod 1 3 {rest}"
    assert " ".join(example.wrong["sp"]) == f"* girl 1 ; girl . nmod 1 4 {rest}"


def test_its_concepts_mark_relative_clauses_and_no_pp(read, marked):
    #               0   1    2    3    4   5   6 7    8    9
    example = read("The girl that Liam saw ate a cake that rolled .")
    assert marked(example, "constituency.subj-rc") == {
        "RCNP.first": [0],
        "RCNP.last": [4],
        "RC.first": [2],
        "RC.last": [4],
    }
    assert marked(example, "dependency.subj-rc") == {"acl:relcl.head": [1], "acl:relcl.dependent": [4]}
    assert marked(example, "dependency.dobj-rc") == {"acl:relcl.head": [7], "acl:relcl.dependent": [9]}
    for kind in ("constituency", "dependency"):
        both = marked(example, f"{kind}.all", "authors") | marked(example, f"{kind}.rc", "authors")
        assert marked(example, f"{kind}.all+rc", "authors") == both
        assert marked(example, f"{kind}.mod") == {}
        assert marked(read("A cat ate a cake on a table ."), f"{kind}.rc") == {}


def test_roles_follow_the_meaning_and_have_no_variants_of_modification(readings, marked):
    (example,) = readings("Mia was given the cup that broke by a friend .")
    assert marked(example, "role.all") == {"agent": [9], "theme": [4], "recipient": [0]}
    assert concepts_of("rc_subj", ["role"]) == ("role.all",)
    with pytest.raises(InputError, match="'role.subj-mod'. Write role, a dot and one of all"):
        label_names("role.subj-mod")
    with pytest.raises(
        InputError, match="kind of concept 'tense'. The kinds are: constituency, dependency, role"
    ):
        concepts_of("pp_subj", ["tense"])


@pytest.mark.parametrize("name", ["rc_subj", *FURTHER])
@pytest.mark.parametrize("seed", [0, 1])
def test_one_declaration_gives_sentences_a_wrong_rule_and_concepts(tiny_sizes, name, seed, monkeypatch):
    options = tiny_sizes | {"seed": seed, "lexicon_size": 26, "scrub": 150, "scrub_per_pattern": True}
    monkeypatch.setitem(PATTERNS, name, pattern := (PATTERNS | FURTHER)[name])
    corpus = generate_corpus(**options, patterns=[name])
    concepts = concepts_of(name)
    for example in (*corpus[f"{name}.mask"], *corpus[f"{name}.gen"]):
        assert example.wrong["mt"] != example.targets["mt"]
        changed = set(example.wrong["mt"]) ^ set(example.targets["mt"])
        assert changed <= {
            word for words in PARTICLES.values() for word in words
        }  # the noun's case may differ
        assert not same_meaning(example.wrong["sp"], example.targets["sp"])
    assert len(concepts) == 8 and all(occurs(concept, corpus[f"{name}.scrub"]) for concept in concepts)
    # In the shared split, the pattern's own concept is on its sentences and on no training-like one.
    own = f"dependency.{pattern.position}-{'rc' if pattern.modifier == 'rc' else 'mod'}"
    assert own in concepts and all(occurs(own, [e]) == bool(e.wrong) for e in corpus["scrub"])


def test_a_further_pattern_changes_only_the_shared_scrubbing_splits(tiny_sizes):
    options = tiny_sizes | {"scrub_per_pattern": True}
    before, after = (
        generate_corpus(**options),
        generate_corpus(**options, patterns=[*PAPER_PATTERNS, "rc_subj"]),
    )
    assert [name for name in before.splits if before[name] != after[name]] == ["scrub", "scrub_test"]


def test_a_sentence_that_the_wrong_rule_leaves_right_is_not_drawn(tiny_sizes, monkeypatch):
    monkeypatch.setitem(PATTERNS, "rc_subj", Pattern("rc", "subj", {"unergative": 1}))
    sizes = tiny_sizes | {"lexicon_size": 40, "mask": 60}
    sentences = [e.source for e in generate_corpus(**sizes, patterns=["rc_subj"])["rc_subj.mask"]]
    shortest = [words for words in sentences if len(words) == 6]  # The girl that slept ran .
    assert shortest and all(words[3] != words[4] for words in shortest)


def test_a_wrong_rule_that_changes_nothing_is_refused(tiny_sizes, monkeypatch):
    monkeypatch.setattr(generate, "misread", lambda clause, position: clause)
    with pytest.raises(InputError, match="most rc_subj sentences their right targets"):
        generate_corpus(**tiny_sizes, patterns=["rc_subj"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patterns": ["rc_subj"], "hints": 1}, "rc_subj would not be held out, because the hints"),
        ({"patterns": ["pp_subj", "copy"]}, "copy would not be held out, because pp_subj"),
        ({"patterns": ["pp_sub"]}, "Unknown pattern 'pp_sub'. The patterns are: pp_iobj, pp_subj, rc_subj"),
        ({"patterns": []}, "at least one pattern"),
        ({"patterns": ["unfit"]}, "these are not: transitive, cleft"),
        ({"patterns": ["pp_dobj"]}, "dobj to modify that training leaves bare"),
    ],
)
def test_a_pattern_that_cannot_be_held_out_is_refused(options, message, monkeypatch):
    monkeypatch.setitem(PATTERNS, "copy", PATTERNS["pp_subj"])
    monkeypatch.setitem(
        PATTERNS, "unfit", Pattern("pp", "iobj", dict.fromkeys(("to_dative", "transitive", "cleft"), 1))
    )
    monkeypatch.setitem(PATTERNS, "pp_dobj", Pattern("pp", "dobj", {"transitive": 1}))
    with pytest.raises(InputError, match=message):
        generate_corpus(**options)
