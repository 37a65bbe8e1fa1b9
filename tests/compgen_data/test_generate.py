import os
import subprocess
import sys
from collections import Counter
from itertools import repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from innerworks.compgen.data import generate, surface
from innerworks.compgen.data.corpus import Corpus, pairs
from innerworks.compgen.data.generate import generate_corpus
from innerworks.compgen.data.grammar import FRAMES
from innerworks.compgen.data.lexicon import LARGEST, SMALLEST
from innerworks.compgen.data.statistics import PUBLISHED, describe, split_table, unknown_words
from innerworks.core.errors import InputError
from innerworks.core.files import content_hash

NAMES = ("train", "validation", "test", "mask", "mask_validation", "gen", "scrub", "scrub_test")


@settings(max_examples=15)
@given(
    st.fixed_dictionaries(dict.fromkeys(NAMES, st.integers(1, 150))),
    st.integers(SMALLEST, LARGEST),
    st.integers(0, 2**32),
)
def test_splits_have_their_sizes_and_share_no_sentence(sizes, words, seed):
    corpus = generate_corpus(**sizes, lexicon_size=words, seed=seed)
    expected = {name: sizes[name] for name in ("train", "validation", "test", "scrub", "scrub_test")}
    for pattern in ("pp_iobj", "pp_subj"):
        expected[f"{pattern}.mask"], expected[f"{pattern}.gen"] = sizes["mask"], sizes["gen"]
        expected[f"{pattern}.validation"] = sizes["mask_validation"]
    assert {name: len(examples) for name, examples in corpus.splits.items()} == expected
    assert len({e.source for examples in corpus.splits.values() for e in examples}) == sum(expected.values())


SIZES = {"train": 700, "validation": 20, "test": 20, "mask": 100, "mask_validation": 20, "gen": 20}


@settings(max_examples=15)
@given(
    st.sampled_from([name for name in NAMES if name not in ("train", "mask")]),
    st.integers(1, 100),
    st.integers(0, 99),
)
def test_a_split_does_not_depend_on_the_sizes_of_later_ones(name, size, seed):
    sizes = SIZES | {"scrub": 30, "scrub_test": 9}
    before, after = (generate_corpus(**s, lexicon_size=60, seed=seed) for s in (sizes, sizes | {name: size}))
    for earlier in NAMES[: NAMES.index(name)]:
        per_pattern = earlier in ("mask", "mask_validation", "gen")
        split = f"pp_subj.{earlier.removeprefix('mask_')}" if per_pattern else earlier
        assert before[split] == after[split], split


def test_the_papers_splits_just_fill_the_pool_so_that_stable_splits_change_none_of_them(monkeypatch):
    asked = []
    monkeypatch.setattr(
        generate, "_distinct_trees", lambda _, kind, count, *rest: asked.append(count) or repeat(0)
    )
    monkeypatch.setattr(generate, "to_example", lambda tree, **options: tree)
    generate_corpus(stable_splits=True)
    generate_corpus(stable_splits=False)
    assert asked == [95_334, 33_333, 33_333] * 2


def test_no_size_of_scrub_changes_another_split(tiny_sizes):
    small, large = (generate_corpus(**tiny_sizes | {"scrub": size}) for size in (2, 900))
    changed = [name for name in small.splits if small[name] != large[name]]
    assert changed == ["scrub", "scrub_test"]


@pytest.mark.parametrize("test", [700, 4000])  # within the pool's spare sentences, and far beyond them
def test_a_small_lexicon_keeps_every_construction_and_tests_what_it_trains(tiny_sizes, test):
    corpus = generate_corpus(**tiny_sizes | {"train": 4000, "test": test}, lexicon_size=40)
    assert {example.construction for example in corpus["train"]} == set(FRAMES)
    # Short sentences run out early here. Splits filled in turn would differ by about a token.
    train, test = (describe([e.source for e in corpus[split]]) for split in ("train", "test"))
    assert train["mean_length"] == pytest.approx(test["mean_length"], abs=0.25)


def test_a_lexicon_that_cannot_supply_the_splits_says_so(tiny_sizes, monkeypatch):
    monkeypatch.setattr(
        "innerworks.compgen.data.generate.LONGEST", 3
    )  # leaves 12 sentences, so it fails soon
    with pytest.raises(InputError, match="lexicon of 26 words cannot supply 374 different train sentences"):
        generate_corpus(**tiny_sizes, lexicon_size=SMALLEST)


@pytest.mark.parametrize(("name", "value"), [("gen", 0), ("train", -5), ("hints", -1)])
def test_bad_sizes_are_named(name, value):
    with pytest.raises(InputError, match=name):
        generate_corpus(**{name: value})


def test_targets_that_the_sentences_lack_are_named(generated):
    with pytest.raises(InputError, match=r"no ja targets. Set compgen.tasks to \[mt, sp\]"):
        pairs(generated["train"], "ja")
    with pytest.raises(InputError, match="no wrong-rule targets"):
        pairs(generated["train"], "mt", wrong=True)


def test_nouns_are_zipf_like_and_not_repeated_in_a_sentence(generated):
    counts = Counter(word for example in generated["train"] for word in example.source)
    assert counts["book"] / counts["hat"] == pytest.approx(4, rel=0.25)
    assert not any(example.source.count("child") > 1 for example in generated["train"])


def test_the_same_seed_gives_the_same_bytes_in_another_process(tiny_sizes, tmp_path):
    for seed in (0, 1):
        generate_corpus(**tiny_sizes, seed=seed).save(tmp_path / str(seed))
    script = (
        "import sys; from innerworks.compgen.data.generate import generate_corpus;"
        f"generate_corpus(**{tiny_sizes}).save(sys.argv[1])"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script, tmp_path / "again"], env=environment, check=True)
    assert content_hash(tmp_path / "0") == content_hash(tmp_path / "again") != content_hash(tmp_path / "1")


def test_a_saved_corpus_loads_equal_and_one_split_at_a_time(tiny_sizes, tmp_path):
    corpus = generate_corpus(**tiny_sizes)
    corpus.save(tmp_path)
    assert Corpus.load(tmp_path) == corpus

    train = tmp_path / "split.train.json"
    train.write_bytes(train.read_bytes()[:1000])
    loaded = Corpus.load(tmp_path)
    assert "train" in loaded
    assert loaded["scrub"] == corpus["scrub"]
    with pytest.raises(InputError, match="split.train.json is damaged"):
        loaded["train"]
    with pytest.raises(InputError, match="no split 'dev'. It has: train, validation"):
        loaded["dev"]


def test_shares_and_lengths_are_near_the_authors(generated):
    table = split_table(generated).set_index(["corpus", "split", "measure"])["value"].sort_index()
    for ours, theirs in (("train", "test"), ("pp_iobj.gen",) * 2, ("pp_subj.gen",) * 2):
        difference = (table["ours", ours] - table["published", theirs]).abs()
        assert difference["mean_length"] < 0.8
        assert difference.drop("has_nested_pp").max(skipna=False) < 4


def test_the_published_figures_are_those_of_the_authors_files(public):
    folder = public / "cg-interp"
    groups = ("*/[dt]e*_en.txt", "pp-iobj/gen_en.txt", "pp-subj/gen_en.txt")
    for column, group in enumerate(groups):
        lines = [line for path in folder.glob(group) for line in path.read_text().splitlines()]
        measured = describe([tuple(line.split()[:-1]) for line in lines])
        assert measured == pytest.approx({name: row[column] for name, row in PUBLISHED.items()}, abs=0.006)


def test_the_words_alone_give_what_the_tree_gives(generated):
    intransitive = dict.fromkeys(("unergative", "object_omitted", "unaccusative"), "intransitive")
    for example in generated["train"] + generated["scrub"]:
        shape, form = surface.shape(example.source), " ".join(example.targets["sp"])
        found = {name for name, share in describe([example.source]).items() if share == 100}
        assert ("has_recipient" in found) == ("recipient" in form)
        assert ("has_complement" in found) == ("ccomp" in form)
        assert ("has_infinitive" in found) == ("xcomp" in form)
        assert ("has_relative_clause" in found) == (form.count("nmod") > form.count("nmod ."))
        if surface.construction(shape) == "unknown":
            assert "has_relative_clause" in found
        else:
            assert surface.construction(shape) == intransitive.get(example.construction, example.construction)
        if example.labels:
            depths = [int(name[2]) for names in example.labels for name in names if name.startswith("PP")]
            assert example.pp_depth == max(depths, default=0)


def test_unknown_words_are_counted_by_split_and_side(readings):
    sentences = {
        "train": ["Emma saw a cake ."],
        "test": ["Emma saw a cake .", "Liam saw a hat .", "Liam saw Emma ."],
    }
    splits = {name: [readings(text)[0] for text in texts] for name, texts in sentences.items()}
    table = unknown_words(Corpus(splits, (), ("mt", "sp"))).set_index("side")
    assert table.loc["source"].tolist() == ["test", 3, 2, 3, 2, "Liam hat"]
    assert table.loc["mt", "most_frequent"] == "リアム 帽子"
