"""The sweep, against masks that are trained to each budget separately."""

import shutil

import pytest

from innerworks import compgen
from innerworks.compgen.study import sweep
from innerworks.compgen.study.layout import origins, with_planned_sweep
from innerworks.core.errors import InputError
from innerworks.core.files import read_table
from innerworks.core.resume import Checkpoint
from innerworks.pipeline.stage import Run
from innerworks.project.params import parse_params
from stages import compgen_sweep, compgen_sweep_plan
from tests.compgen.test_stages import params, run

pytestmark = pytest.mark.slow
MASKS = {"learning_rate": 0.5, "initial_theta": 0.7, "penalty": 1.0, "decay_share": 0.5}
SWEEP = {"budgets": [2.5, 1.0], "penalties": [1.0, 50.0], "learning_rates": [0.25], "batch_sizes": [12]}


def settings(**changes):
    return params(train={"epochs": 0.3}, masks=MASKS, sweep=SWEEP | changes).compgen


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    cell = compgen.Cell("mt", 0, tmp_path_factory.mktemp("sweep"))
    compgen.prepare_corpus(settings(), cell.root)
    compgen.train_base_model(settings(), cell, device="cpu")
    return cell


def swept(cell, wanted, **options):
    compgen.sweep_budget(wanted, cell, device="cpu", **options)
    return read_table(cell.sweep / "sweep.csv")


def test_each_stop_is_the_mask_that_so_many_steps_give(cell):
    table = swept(cell, settings())
    curves = table.fillna({"varied": ""}).groupby(["model", "varied"])
    assert len(curves) == 6 and all(list(rows["budget"]) == [0, 1, 2.5] for _, rows in curves)
    assert list(curves.get_group(("subnetwork", "learning_rate"))["steps"]) == [0, 4, 10]
    corpus, model = (
        compgen.Corpus.load(cell.root / "data/compgen/corpus"),
        compgen.Transformer.load(cell.model_file()),
    )
    for row in table.query("steps > 0 and model != 'random_layers'").itertuples():
        training = compgen.pairs(corpus["pp_iobj.mask"], "mt", wrong=row.model == "wrong_rule")
        schedule = compgen.Schedule(
            **settings().masks.model_dump(include={"beta2", "weight_decay", "dropout", "precision"}),
            epochs=row.steps * row.batch_size / len(training),
            batch_size=row.batch_size,
            learning_rate=row.learning_rate,
        )
        options = {"penalty": row.penalty, "penalty_mean": "fused", "initial_theta": 0.7}
        theta = compgen.train_mask(model, training, schedule, **options).values()
        kept = 100 * sum(int((t > 0).sum()) for t in theta) / sum(t.numel() for t in theta)
        assert row.kept == pytest.approx(kept, abs=1e-3) and kept < 100


def test_a_killed_sweep_resumes_to_the_same_table(cell, tmp_path, monkeypatch):
    whole, calls, real = swept(cell, settings()), [], sweep.subnetwork

    def dies_at_the_sixth_stop(*args):
        calls.append(args)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return real(*args)

    shutil.rmtree(cell.sweep)
    monkeypatch.setattr(sweep, "subnetwork", dies_at_the_sixth_stop)
    with pytest.raises(KeyboardInterrupt):
        swept(cell, settings(), checkpoint=Checkpoint(tmp_path, every=0))
    assert swept(cell, settings(), checkpoint=Checkpoint(tmp_path, every=0)).equals(whole)
    assert len(calls) == len(whole) + 1


def test_a_pattern_that_the_corpus_lacks_is_named_and_an_earlier_table_goes(cell, caplog):
    swept(cell, settings())
    compgen.sweep_budget(settings(patterns=["pp_iojb"]), cell, device="cpu")
    assert "'pp_iojb'" in caplog.text and "pp_iobj, pp_subj" in caplog.text
    assert not (cell.sweep / "sweep.csv").exists()


def test_models_are_swept_seed_by_seed_and_none_without_the_keys():
    assert params(seeds=[4, 2], sweep={"models": 3}).compgen.swept() == [("mt", 4), ("sp", 4), ("mt", 2)]
    assert len(params(seeds=[4, 2], sweep={"models": None}).compgen.swept()) == 4
    values = params().model_dump()
    del values["compgen"]["sweep"]
    assert parse_params(values).compgen.swept() == []
    with pytest.raises(InputError, match="budgets"):
        params(sweep={"budgets": []})


@pytest.mark.parametrize("edit", [{"budgets": [4.0]}, {"models": 0}])
def test_the_stage_follows_its_plan_file_and_not_a_later_edit_of_the_params(cell, edit, monkeypatch):
    def study(**changes):
        return params(train={"epochs": 0.3}, masks=MASKS, sweep=SWEEP | {"penalties": []} | changes)

    monkeypatch.chdir(cell.root)
    planned = swept(cell, study().compgen)
    shutil.rmtree(cell.sweep)
    run(compgen_sweep_plan, study())
    assert not compgen_sweep.is_off(Run(study(**edit), ["mt", "0"]))
    run(compgen_sweep, study(**edit), "mt", "0")
    assert read_table(cell.sweep / "sweep.csv").equals(planned)
    with pytest.raises(InputError, match="stale.*compgen.sweep"):
        origins(study(**edit).compgen, cell)[4].check()


@pytest.mark.parametrize("models", [0, 1, 3, 9, None])
def test_a_plan_gives_back_its_params_and_keeps_its_models(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planned = params(seeds=[4, 2], sweep={"models": models})
    run(compgen_sweep_plan, planned)
    assert with_planned_sweep(planned.compgen) == planned.compgen
    edited = params(tasks=["sp"], seeds=[2], sweep={"models": 1})
    assert with_planned_sweep(edited.compgen).swept() == planned.compgen.swept()
