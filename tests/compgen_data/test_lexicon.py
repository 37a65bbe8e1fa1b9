import pytest
from hypothesis import given
from hypothesis import strategies as st

from innerworks.compgen.data.japanese import conjugate
from innerworks.compgen.data.lexicon import LARGEST, NOUNS, SMALLEST, VERBS, choose_lexicon
from innerworks.core.errors import InputError

FULL = choose_lexicon()
ALL_VERBS = [verb for verbs in FULL.verbs.values() for verb in verbs]


def test_the_full_lexicon_has_the_papers_size():
    names = len(FULL.nouns["name"])
    assert (sum(map(len, FULL.nouns.values())) - names, names, len(ALL_VERBS)) == (401, 100, 120)


def test_no_word_has_two_meanings_in_either_language():
    entries = [entry.split("=") for text in NOUNS.values() for entry in text.split()]
    english = [word for word, _ in entries]
    english += [form for verb in ALL_VERBS for form in {verb.base, verb.past, verb.participle}]
    japanese = [word for _, word in entries]
    japanese += [
        "".join(conjugate(entry, "past"))
        for verb in ALL_VERBS
        for entry in {verb.japanese, verb.japanese_intransitive}
    ]
    assert len(set(english)) == len(english)
    assert len(set(japanese)) == len(japanese)


def test_every_common_noun_takes_the_article_a():
    assert not [noun for nouns in FULL.nouns.values() for noun in nouns if noun[0] in "aeiou"]


def test_only_unaccusatives_have_a_japanese_pair():
    paired = tuple(verb for verb in ALL_VERBS if verb.japanese != verb.japanese_intransitive)
    assert paired == FULL.verbs["unaccusative"]


def test_english_inflection():
    forms = {verb.base: (verb.past, verb.participle) for verb in ALL_VERBS}
    assert [forms[base][0] for base in ("cry", "play", "agree", "nod")] == [
        "cried",
        "played",
        "agreed",
        "nodded",
    ]
    assert (forms["give"], forms["send"]) == (("gave", "given"), ("sent", "sent"))


@given(st.integers(SMALLEST, LARGEST - 1))
def test_any_size_is_exact_keeps_every_class_and_lies_within_the_next(size):
    small, large = (lexicon.nouns | lexicon.verbs for lexicon in map(choose_lexicon, (size, size + 1)))
    assert sum(map(len, small.values())) == size
    for name in NOUNS | VERBS:
        assert len(small[name]) >= 2
        assert small[name] == large[name][: len(small[name])]


@pytest.mark.parametrize("size", [0, SMALLEST - 1, LARGEST + 1])
def test_a_size_out_of_range_is_refused(size):
    with pytest.raises(InputError, match=f"from {SMALLEST} to {LARGEST} words, not {size}"):
        choose_lexicon(size)
