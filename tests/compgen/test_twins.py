"""Twins and their curves: the wrong readings, planting, and what the steps write."""

import shutil
from dataclasses import replace

import pytest
import torch

from innerworks import compgen
from innerworks.compgen.data.readings import BACKWARDS, SHIFTED, chains, read_as
from innerworks.compgen.seq2seq.planting import planted, random_mask
from innerworks.compgen.study import curves, twins
from innerworks.core.errors import InputError
from innerworks.core.files import content_hash, read_table
from innerworks.core.resume import Checkpoint
from tests.compgen.test_stages import params as smoke_params


def params(**changes):
    return smoke_params(dynamics=[], **changes).compgen


@pytest.fixture(scope="module")
def sentences():
    few = dict.fromkeys(("validation", "test", "mask_validation", "gen", "scrub", "scrub_test"), 4)
    return compgen.generate_corpus(train=600, mask=300, **few)


@pytest.mark.parametrize("task", ["mt", "sp"])
@pytest.mark.parametrize("pattern", ["pp_iobj", "pp_subj"])
def test_a_target_rewritten_backwards_is_the_one_that_the_tree_gives(sentences, task, pattern):
    examples = [example for example in sentences[f"{pattern}.mask"] if chains(example) == 1]
    assert len(examples) > 150 and max(example.pp_depth for example in examples) > 1
    assert read_as(examples, task, BACKWARDS) == compgen.pairs(examples, task, wrong=True)


@pytest.mark.parametrize("task", ["mt", "sp"])
@pytest.mark.parametrize("rule", [BACKWARDS, SHIFTED])
def test_a_wrong_reading_changes_just_the_sentences_with_a_pp_and_keeps_their_length(sentences, task, rule):
    train = sentences["train"]
    for example, (source, target) in zip(train, read_as(train, task, rule), strict=True):
        assert source == example.source and len(target) == len(example.targets[task])
        assert (target != example.targets[task]) == (example.pp_depth > 0)


def test_every_chain_of_a_sentence_is_misread():
    source = "The girl in a room ate a cake on the table ."
    form = "* girl 1 ; * table 10 ; girl . nmod . in 1 4 AND room 4 AND eat . agent 5 1 AND eat . theme 5 7"
    japanese = "部屋 の 中 の 少女 が 机 の 上 の ケーキ を 食べ た 。"
    targets = {"sp": f"{form} AND cake 7 AND cake . nmod . on 7 10".split(), "mt": japanese.split()}

    def read(task, rule):
        return " ".join(read_as([compgen.Example(tuple(source.split()), targets)], task, rule)[0][1])

    assert read("mt", BACKWARDS) == "少女 の 中 の 部屋 が ケーキ の 上 の 机 を 食べ た 。"
    assert read("mt", SHIFTED) == "部屋 の 上 の 少女 が 机 の 横 の ケーキ を 食べ た 。"
    assert read("sp", BACKWARDS) == (
        "* girl 1 ; * table 10 ; room 4 AND room . nmod . in 4 1 AND eat . agent 5 4 AND eat . theme 5 10 "
        "AND cake 7 AND table . nmod . on 10 7"
    )


def test_a_planted_mask_does_what_neither_the_whole_model_nor_another_mask_does(trained, reversals):
    backwards = list(dict.fromkeys(pair for pair in reversals if len(pair[0]) == 2 and len(set(pair[0])) > 1))
    forwards = [(source, target[::-1]) for source, target in backwards]
    theta, other = (random_mask(trained, 0.1, 0, use) for use in ("planted", "other"))
    assert torch.cat([t.flatten() for t in theta.values()]).lt(0).float().mean() == pytest.approx(
        0.1, abs=0.01
    )
    before = {name: weight.clone() for name, weight in trained.state_dict().items()}
    schedule = compgen.Schedule(epochs=120, batch_size=32, learning_rate=5e-3, precision="float32")
    twin = planted(trained, theta, forwards, backwards, schedule, 0, Checkpoint())
    assert compgen.exact_match(compgen.subnetwork(twin, theta), forwards).mean() > 0.9
    assert compgen.exact_match(twin, backwards).mean() > 0.9
    assert compgen.exact_match(compgen.subnetwork(twin, other), forwards).mean() < 0.4
    torch.testing.assert_close(trained.state_dict(), before, rtol=0, atol=0)


def test_curves_are_scored_twice_for_each_doubling_up_to_the_last_step():
    assert curves.stops(256) == [0, 16, 23, 32, 45, 64, 91, 128, 181, 256]
    assert curves.stops(2) == [0, 1, 2]


def test_planting_and_the_curves_share_no_sentence_and_have_one_pp_each(sentences):
    own = twins.TwinSentences(params(), sentences, "mt")
    first, second = ({e.source for e in half} for half in own.halves("pp_iobj"))
    assert first and not first & second and abs(len(first) - len(second)) <= 1
    assert (
        {chains(e) for e in own.of("pp_subj", "mask")} == {1} < {chains(e) for e in sentences["pp_subj.mask"]}
    )
    assert own.twins == ["negative", "planted", "sham"] and replace(own, task="sp").twins == []
    assert replace(own, params=params(corpus={"source": "mine"})).twins == ["planted", "sham"]


@pytest.mark.slow
def test_the_steps_write_every_curve_and_resume_to_the_same_bytes(tmp_path, monkeypatch):
    settings = params(tasks=["sp"], twins={"tasks": ["sp"]}, corpus={"patterns": ["pp_iobj", "rc_subj"]})
    cell, options = compgen.Cell("sp", 0, tmp_path), {"device": "cpu", "checkpoint": tmp_path / "kept"}
    compgen.prepare_corpus(settings, tmp_path)
    for step in (compgen.train_base_model, compgen.build_twins, compgen.follow_curves):
        step(settings, cell, **options)

    rows = read_table(cell.curves / "curves.csv")
    drawn = rows.drop_duplicates(["pattern", "model", "rule", "method"]).groupby(["pattern", "method"]).size()
    assert drawn["pp_iobj"].to_dict() == {"fine_tuning": 3, "mean": 6, "rounded": 6}
    assert drawn["rc_subj"].to_dict() == {"fine_tuning": 2, "mean": 3, "rounded": 3}
    assert set(rows["step"]) == {0, 1, 2}  # the study's masks take two steps too
    assert not rows.query("step == 0 and group == 'missed' and rule == 'right'")["exact_match"].any()
    assert set(read_table(cell.twins / "proofs.csv")["model"]) == {"base", "negative", "planted", "sham"}
    planted_twin = compgen.Transformer.load(cell.twin_file("planted"))
    masked = compgen.subnetwork(planted_twin, compgen.load_mask(cell.twin_file("planted_mask")))
    assert 0.05 < (masked.encoder[0]["attention"].out.weight == 0).float().mean() < 0.15

    before = content_hash(cell.twins), content_hash(cell.curves)
    for folder in (cell.twins, cell.curves):  # as DVC does before it reruns a stage
        shutil.rmtree(folder)
    monkeypatch.setattr(compgen.Schedule, "rate", lambda *_: pytest.fail("finished work was redone"))
    compgen.build_twins(settings, cell, **options)
    compgen.follow_curves(settings, cell, **options)
    assert (content_hash(cell.twins), content_hash(cell.curves)) == before

    longer = settings.twins.model_copy(
        update={"planting": params(twins={"planting": {"steps": 5}}).twins.planting}
    )
    with pytest.raises(InputError, match=r"compgen.twins.planting. Run build_twins"):
        compgen.follow_curves(settings.model_copy(update={"twins": longer}), cell, **options)
