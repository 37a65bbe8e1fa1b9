import pytest

from innerworks.compgen.data import surface
from innerworks.compgen.data.japanese import conjugate
from innerworks.compgen.data.lexicon import JAPANESE_NOUNS, VERB_OF_FORM, choose_lexicon
from innerworks.compgen.data.logical_form import same_meaning

LEXICON = choose_lexicon()

WORKED = [
    (
        "A child beside the stage talked .",
        "舞台 の 横 の 子供 が 話し た 。",
        "* stage 4 ; child 1 AND child . nmod . beside 1 4 AND talk . agent 5 1",
    ),
    (
        "The friend in the room froze .",
        "部屋 の 中 の 友達 が 凍っ た 。",
        "* friend 1 ; * room 4 ; friend . nmod . in 1 4 AND freeze . theme 5 1",
    ),
    (
        "Emma froze a cake .",
        "エマ が ケーキ を 凍らせ た 。",
        "freeze . agent 1 Emma AND freeze . theme 1 3 AND cake 3",
    ),
    (
        "Liam gave the girl in a room on a hill a hat .",
        "リアム が 丘 の 上 の 部屋 の 中 の 少女 に 帽子 を 与え た 。",
        "* girl 3 ; give . agent 1 Liam AND give . recipient 1 3 AND give . theme 1 11 "
        "AND girl . nmod . in 3 6 AND room 6 AND room . nmod . on 6 9 AND hill 9 AND hat 11",
    ),
    (
        "A pen was sent to Emma by the boy .",
        "ペン が 少年 に よっ て エマ に 送ら れ た 。",
        "* boy 8 ; pen 1 AND send . theme 3 1 AND send . recipient 3 Emma AND send . agent 3 8",
    ),
    (
        "Noah was offered a key .",
        "ノア が 鍵 を 提供 さ れ た 。",
        "offer . recipient 2 Noah AND offer . theme 2 4 AND key 4",
    ),
    (
        "Emma needed to say that Liam swam .",
        "エマ が リアム が 泳い だ と 言う 必要 が あっ た 。",
        "need . agent 1 Emma AND need . xcomp 1 3 AND say . ccomp 3 6 AND say . agent 3 Emma "
        "AND swim . agent 6 Liam",
    ),
    (
        "Mia found the ball that Liam sold to Noah .",
        "ミア が リアム が ノア に 売っ た ボール を 見つけ た 。",
        "* ball 3 ; find . agent 1 Mia AND find . theme 1 3 AND ball . nmod 3 6 AND sell . agent 6 Liam "
        "AND sell . recipient 6 Noah AND sell . theme 6 3",
    ),
    (
        "Mia saw a cup that broke .",
        "ミア が 壊れ た カップ を 見 た 。",
        "see . agent 1 Mia AND see . theme 1 3 AND cup 3 AND cup . nmod 3 5 AND break . theme 5 3",
    ),
]


@pytest.mark.parametrize(("english", "japanese", "form"), WORKED, ids=[row[0] for row in WORKED])
def test_worked_examples(readings, english, japanese, form):
    (example,) = readings(english)
    assert example.source == tuple(english.split())
    assert example.targets == {"mt": tuple(japanese.split()), "sp": tuple(form.split())}


@pytest.mark.parametrize(
    ("verb", "plain", "past", "passive"),
    [
        ("買う", "買う", "買っ た", "買わ れ た"),
        ("持つ", "持つ", "持っ た", "持た れ た"),
        ("蹴る", "蹴る", "蹴っ た", "蹴ら れ た"),
        ("引く", "引く", "引い た", "引か れ た"),
        ("泳ぐ", "泳ぐ", "泳い だ", "泳が れ た"),
        ("押す", "押す", "押し た", "押さ れ た"),
        ("運ぶ", "運ぶ", "運ん だ", "運ば れ た"),
        ("盗む", "盗む", "盗ん だ", "盗ま れ た"),
        ("食べ-る", "食べる", "食べ た", "食べ られ た"),
        ("発見する", "発見 する", "発見 し た", "発見 さ れ た"),
    ],
)
def test_conjugation(verb, plain, past, passive):
    assert [" ".join(conjugate(verb, form)) for form in ("plain", "past", "passive")] == [
        plain,
        past,
        passive,
    ]


def test_every_verb_is_in_its_logical_form_and_unaccusative_subjects_are_themes(readings):
    frames = {
        "unergative": "",
        "omissible": "",
        "unaccusative": "",
        "transitive": "Liam",
        "dative": "Liam a pen",
        "saying": "that Liam slept",
        "control": "to sleep",
    }
    for name, verbs in LEXICON.verbs.items():
        role = "theme" if name == "unaccusative" else "agent"
        for verb in verbs:
            (example,) = readings(f"Emma {verb.past} {frames[name]} .")
            assert example.targets["sp"][:5] == (verb.base, ".", role, "1", "Emma")


def test_every_content_word_reaches_both_targets(generated):
    for example in (e for examples in generated.splits.values() for e in examples):
        form, japanese = " ".join(("", *example.targets["sp"], "")), example.targets["mt"]
        for index, word in enumerate(example.source):
            if word in VERB_OF_FORM:
                roles = ("agent", "theme", "recipient")
                assert any(f" {VERB_OF_FORM[word].base} . {role} {index} " in form for role in roles)
            elif word in JAPANESE_NOUNS:
                assert (f" {word} " if word.istitle() else f" {word} {index} ") in form
                assert japanese.count(JAPANESE_NOUNS[word]) == 1


def test_the_wrong_rule_turns_the_held_out_phrase_around_and_leaves_the_object(readings):
    (example,) = readings("The girl in a room on a hill broke a cup on the table .")
    assert (
        " ".join(example.wrong["mt"])
        == "少女 の 中 の 部屋 の 上 の 丘 が テーブル の 上 の カップ を 壊し た 。"
    )
    assert " ".join(example.wrong["sp"]) == (
        "* girl 1 ; * table 13 ; room 4 AND room . nmod . in 4 1 AND hill 7 AND hill . nmod . on 7 4 "
        "AND break . agent 8 7 AND break . theme 8 10 AND cup 10 AND cup . nmod . on 10 13"
    )


def test_wrong_targets_are_always_wrong_and_no_harder_to_write(generated):
    for split, examples in generated.splits.items():
        for example in examples if split.startswith("pp_") else ():
            assert example.wrong["mt"] != example.targets["mt"]
            assert sorted(example.wrong["mt"]) == sorted(example.targets["mt"])
            assert not same_meaning(example.wrong["sp"], example.targets["sp"])
            assert len(example.wrong["sp"]) == len(example.targets["sp"])
    assert not any(example.wrong for example in generated["train"])


def test_logical_forms_equal_the_authors_where_our_grammar_derives_their_sentence(public, readings):
    words = {*JAPANESE_NOUNS, *VERB_OF_FORM, *surface.LETTERS, "A", "a", "The", "the"}
    words.remove("Lucy")  # their forms give this one name a variable
    compared = 0
    for name in ("dev", "gen"):
        sentences, forms = (
            (public / f"cg-interp/pp-subj/{name}_{side}.txt").read_text().splitlines()
            for side in ("en", "lf")
        )
        pairs = [(s.removesuffix(" <en2jp>"), form) for s, form in zip(sentences, forms, strict=True)]
        covered = [pair for pair in pairs if words.issuperset(pair[0].split())]
        for sentence, form in covered[:150] + [pair for pair in covered if " that " in pair[0]][:60]:
            for example in readings(sentence):
                compared += 1
                assert " ".join(example.targets["sp"]) == form, sentence
    assert compared > 250
