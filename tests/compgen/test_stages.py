"""The stages' own code, called in turn in one process. The smoke run covers them under DVC."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import innerworks
from innerworks import compgen
from innerworks.analysis.compgen.summary import headline
from innerworks.compgen.data.concepts import DECLARED, Kind
from innerworks.compgen.study import subnetworks
from innerworks.compgen.study.causal import CausalAnalysis
from innerworks.compgen.study.layout import origins
from innerworks.core.errors import InputError
from innerworks.core.files import content_hash, read_json, read_table
from innerworks.core.params import read_yaml
from innerworks.pipeline.stage import Run
from innerworks.project.params import parse_params
from innerworks.report.compgen import build
from innerworks.report.compgen.charts import Chart
from innerworks.report.compgen.summaries import table2
from innerworks.report.contents import read_contents
from stages import (
    compgen_corpus,
    compgen_curves,
    compgen_evaluate,
    compgen_mask,
    compgen_report,
    compgen_sweep,
    compgen_sweep_plan,
    compgen_tables,
    compgen_train,
    compgen_twins,
    compgen_twins_plan,
)

PARAMS = read_yaml(Path(__file__).parents[2] / "params.yaml")
PROFILES = read_yaml(Path(innerworks.__file__).parent / "profiles" / "compgen.yaml")


def merged(values, changes):
    return values | {k: merged(values[k], v) if isinstance(v, dict) else v for k, v in changes.items()}


def params(profile="smoke", **changes):
    return parse_params(
        merged(merged(PARAMS, PROFILES[profile]), {"compgen": changes, "run": {"device": "cpu"}})
    )


def run(stage, settings, *args):
    scratch = Path(".scratch", "-".join([stage.__name__, *args]))
    stage.main(Run(settings, list(args), scratch))


def run_study(settings):
    run(compgen_corpus, settings)
    run(compgen_sweep_plan, settings)
    run(compgen_twins_plan, settings)
    for task in settings.compgen.tasks:
        for seed in settings.compgen.seeds:
            for stage in (
                compgen_train,
                compgen_mask,
                compgen_evaluate,
                compgen_sweep,
                compgen_twins,
                compgen_curves,
            ):
                run(stage, settings, task, str(seed))
    run(compgen_tables, settings)
    run(compgen_report, settings)
    return json.loads(Path("metrics/compgen.json").read_text())["compgen"]


@pytest.fixture(autouse=True)
def drawn(tmp_path, monkeypatch):
    """Work in an empty folder, and keep figures in memory: rendering them takes longer than all the rest."""
    monkeypatch.chdir(tmp_path)
    figures = {}
    monkeypatch.setattr(build, "save", lambda figure, stem: figures.update({Path(stem).name: figure}))
    return figures


@pytest.mark.slow
def test_the_generated_study_gives_every_figure_and_resumes_to_the_same_bytes(drawn, monkeypatch):
    settings = params(tasks=["sp"], twins={"tasks": ["sp"]})
    metrics = run_study(settings)["sp"]
    assert {model: set(scores) for model, scores in metrics.items()} == {
        "base": {"test", "pp_iobj", "pp_subj"},
        "pp_iobj_sub": {"test", "gen"},
        "pp_subj_sub": {"test", "gen"},
    }
    titles = [item.title.split(".")[0] for item in read_contents("plots/compgen")]
    assert {"The paper's claims", "How each verdict was reached"} < set(titles)
    assert titles[1:8] == ["Table 2", *(f"Figure {number}" for number in range(4, 10))]
    assert {"mask_controls", "random_erasure", "rival_explanations", "probes", "weights_kept"} < set(drawn)
    assert {"twins", "twins_rounded", "twins_fine_tuning", "placebos"} < set(drawn)
    assert [len(axes.get_legend_handles_labels()[1]) for axes in drawn["budget_pp_iobj"].axes] == [4, 4]
    assert not read_table("metrics/compgen/claims.csv")["reason"].str.contains("not measured").any()
    scrubbed = read_table("metrics/compgen/scrubbing.csv")
    concepts = scrubbed.groupby(["pattern", "model", "progress", "method"])["concept"].nunique()
    assert len(concepts) == 2 * (1 + 1 + 8) and set(concepts) == {8, 9}  # 9 with the unscrubbed score
    assert read_table("metrics/compgen/sites.csv").query("method == 'leace'")["labels_left"].max() == 0
    assert len(read_table("data/compgen/results/sp-0/predictions.csv")) == 7 * 16

    before = content_hash("models"), content_hash("data")
    for folder in ("models/compgen/masks", "data/compgen/results"):  # as DVC does before it reruns a stage
        shutil.rmtree(folder)
    monkeypatch.setattr(subnetworks, "train_mask", None)
    monkeypatch.setattr(
        CausalAnalysis, "erase", lambda *args, **options: pytest.fail("finished work was redone")
    )
    for stage in (compgen_mask, compgen_evaluate):
        run(stage, settings, "sp", "0")
    assert (content_hash("models"), content_hash("data")) == before


@pytest.mark.slow
def test_a_declared_pattern_and_kind_reach_every_control_and_figure(drawn, monkeypatch, caplog):
    article = Kind(("a", "the"), mark=lambda example: enumerate(map(str.lower, example.source)))
    monkeypatch.setitem(DECLARED, "article", article)
    monkeypatch.setitem(DECLARED, "unseen", Kind(("never",), mark=lambda example: ()))
    changes = {
        "corpus": {"patterns": ["rc_subj"]},
        "scrub": {"concepts": ["dependency", "role", "article", "unseen"]},
        "sweep": {"patterns": ["rc_subj"]},
    }
    assert list(run_study(params(tasks=["mt"], **changes))["mt"]) == ["base", "rc_subj_sub"]
    accuracy, scrubbed = (read_table(f"metrics/compgen/{name}.csv") for name in ("accuracy", "scrubbing"))
    assert {"wrong_rule", "random_layers", "mixed"} < set(accuracy["model"])
    variants = ("all+rc", "subj-rc", "dobj-rc", "rc")
    expected = {"role.all", "article.all", *(f"dependency.{variant}" for variant in variants)}
    erased = scrubbed.query("concept != 'none'").groupby(["model", "progress", "method"])["concept"].agg(set)
    assert erased.tolist() == [expected] * 10
    assert "a label of unseen.all" in caplog.text
    assert read_table("metrics/compgen/sites.csv").query("method == 'leace'")["rank"].min() > 0

    for stem in (
        "scrubbing_rc_subj",
        "random_erasure",
        "erasure_in_distribution",
        "rival_explanations",
        "probes",
    ):
        (axes,) = drawn[stem].axes
        assert axes.get_title() == "MT, RC-SUBJ"
        assert {"role\nall", "article\nall", "dep.\nsubj-rc"} < {t.get_text() for t in axes.get_xticklabels()}
    titles = [axes.get_title() for axes in drawn["scrubbing_dynamics_rc_subj"].axes]
    assert titles == ["MT, dependency", "MT, role", "MT, article"]
    assert {"dynamics_rc_subj", "mask_controls", "budget_rc_subj"} < set(drawn)


def test_a_misspelt_kind_of_concept_is_refused_before_any_training():
    with pytest.raises(InputError, match="kind of concept 'roles'"):
        compgen.prepare_corpus(params(scrub={"concepts": ["roles"]}).compgen)


@pytest.mark.slow
def test_the_protocol_runs_from_python_in_any_folder_and_gives_the_stages_bytes(tmp_path_factory):
    settings = params(tasks=["mt"], controls={"masks": {"random_layers": False, "mixed": False}})
    root = str(tmp_path_factory.mktemp("elsewhere"))
    compgen.prepare_corpus(settings.compgen, root)
    for step in (
        compgen.train_base_model,
        compgen.find_subnetworks,
        compgen.score_and_scrub,
        compgen.sweep_budget,
        compgen.build_twins,
        compgen.follow_curves,
    ):
        step(settings.compgen, compgen.Cell("mt", 0, root), device="cpu")
    headline = compgen.summarise(settings.compgen, root)
    assert not list(Path().iterdir())
    assert run_study(settings)["mt"] == headline["mt"]
    Path("data/compgen/sweep_plan.json").unlink()  # only DVC needs the plans
    shutil.rmtree("data/compgen/twins_plan")
    for folder in ("data", "models", "metrics"):
        assert content_hash(Path(root, folder)) == content_hash(folder)


@pytest.mark.slow
def test_steps_run_from_python_refuse_stale_files_and_record_their_number_type(monkeypatch):
    few = {"masks": dict.fromkeys(("random_layers", "wrong_rule", "mixed"), False)}
    base = {"dynamics": [], "controls": few, "train": {"epochs": 0.1, "precision": "bfloat16"}}
    settings, cell = params(**base).compgen, compgen.Cell("mt", 0)
    compgen.prepare_corpus(settings)
    compgen.train_base_model(settings, cell, device="cpu", checkpoint="kept")
    compgen.find_subnetworks(settings, cell, device="cpu", checkpoint="kept")
    types = [read_json(f / "environment.json", "environment")["dtype"] for f in (cell.models, cell.masks)]
    assert types == ["bfloat16", "float32"]

    def refused(settings, message):
        with pytest.raises(InputError, match=message):
            compgen.score_and_scrub(settings, cell, device="cpu")

    refused(params(**base, corpus={"seed": 1}).compgen, "compgen.corpus. Run prepare_corpus")
    refused(params(**base, masks={"penalty": 2.0}).compgen, "compgen.masks. Run find_subnetworks")
    wider, before = params(**base, architecture={"width": 36}).compgen, content_hash(cell.masks)
    refused(wider, "compgen.architecture. Run train_base_model")
    compgen.train_base_model(wider, cell, device="cpu", checkpoint="kept")
    refused(wider, "the base model. Run find_subnetworks")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(subnetworks, "train_mask", None)
        compgen.find_subnetworks(wider, cell, device="cpu", checkpoint="kept")
    refused(wider, "unfinished. Run find_subnetworks")
    compgen.find_subnetworks(wider, cell, device="cpu", checkpoint="kept")
    assert content_hash(cell.masks) != before


def test_an_origin_holds_the_params_that_its_stage_lists():
    stages = read_yaml(Path(__file__).parents[2] / "dvc.yaml")["stages"]
    listed = [set(stages[f"compgen_{name}"]["params"]) for name in ("corpus", "train", "mask", "evaluate")]
    listed.append(
        {*stages["compgen_sweep"]["params"], "compgen.sweep", "being swept"}
    )  # two through its plan
    for stage, planned in (("twins", "planting"), ("curves", "curves")):
        listed.append({*stages[f"compgen_{stage}"]["params"], f"compgen.twins.{planned}", "having twins"})
    assert [set(origin.params) for origin in origins(params().compgen, compgen.Cell("mt", 0))] == listed


def write_corpus(names):
    Path("own").mkdir()
    for number, name in enumerate(names):
        rows = [f"cat {number} {i} $x$\tcat ( {i % 3} )\n" for i in range(20)]
        Path(f"own/{name}.tsv").write_text("".join(rows))


@pytest.mark.slow
@pytest.mark.parametrize("sets", [[], ["gen_deep"]])
def test_a_corpus_without_trees_is_trained_and_probed_but_not_scrubbed(sets, drawn):
    write_corpus(["train", "test", *sets])
    metrics = run_study(params(tasks=["sp"], seeds=[0, 5], corpus={"source": "own"}))
    assert list(metrics["sp"]) == ["base", "deep_sub"][: 1 + len(sets)]
    whole = read_table("metrics/compgen/categories.csv").query("seed == 5")
    assert whole[["category", "sentences"]].to_numpy().tolist() == [
        [name, 20] for name in ("test", "deep", "whole-gen")[: 1 + 2 * len(sets)]
    ]
    assert ("whole-gen" in metrics["sp"]["base"]) == ("by_category" in drawn) == bool(sets)
    _, table, *_ = read_contents("plots/compgen")
    assert "2 seeds" in table.caption and "scrubbing was skipped" in table.caption
    assert ("dynamics_deep" in drawn) == bool(sets)
    assert "wrong_rule" not in set(read_table("metrics/compgen/accuracy.csv")["model"])
    recorded = read_json("metrics/compgen/record.json", "run-record")["inputs"]
    assert list(recorded.values()) == [f"sha256 {content_hash('own')}"]
    assert content_hash("models/compgen/base/sp-0") != content_hash("models/compgen/base/sp-5")
    with pytest.raises(InputError, match=r"no mt targets. Set compgen.tasks to \[sp\]"):
        run(compgen_train, params(), "mt", "0")


@pytest.mark.slow
def test_a_users_labels_are_erased_under_the_users_pattern(drawn):
    write_corpus(["train", "test", "gen_deep"])
    Path("own/scrub.trees").write_text("".join(f"(S (NP cat 0) (VP {i}) $x$)\n" for i in range(20)))
    Path("own/scrub_cat_en.txt").write_text("".join(f"cat {i} $x$\n" for i in range(15)))
    Path("own/scrub_cat_label.txt").write_text("[0, 1] [0, 0] [0, 0]\n" * 15)
    few = {"masks": {"random_layers": False, "mixed": False}}
    run_study(params(tasks=["sp"], corpus={"source": "own"}, controls=few))
    concepts = read_table("metrics/compgen/scrubbing.csv")["concept"]
    assert list(concepts.unique()) == ["none", "constituency.all", "own.cat"]
    sites = read_table("metrics/compgen/sites.csv").query("method == 'leace'")
    assert sites.groupby("concept")["rank"].agg(set).to_dict() == {"constituency.all": {3}, "own.cat": {1}}
    assert sites["labels_left"].max() == 0 and sites["probe_before"].min() > 0.9
    titles = [ax.get_title() for ax in drawn["scrubbing_dynamics_deep"].axes]
    assert titles == ["SP, constituency", "SP, own"]


@pytest.mark.parametrize(("name", "task", "models"), [("cg-interp", "mt", 3), ("cogs", "sp", 1)])
def test_the_public_corpora_go_through(public, name, task, models):
    for file in (public / name).rglob("*.t[sx][vt]"):
        copy = Path("own", file.relative_to(public / name))
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[:40]))
    metrics = run_study(params(tasks=[task], dynamics=[], corpus={"source": "own", "train_from": "pooled"}))
    assert len(metrics[task]) == models
    assert read_table("metrics/compgen/unknown_words.csv")["unknown_tokens"].sum() > 0


def test_seeds_become_a_mean_and_a_sample_deviation():
    keys = {"task": "mt", "model": "base", "pattern": None, "split": "pp_iobj.gen", "order_invariant": None}
    accuracy = pd.DataFrame({**keys, "progress": [1, 1, 1, 0.5], "exact_match": [40.0, 50.0, 60.0, 0.0]})
    assert headline(accuracy) == {"mt": {"base": {"pp_iobj": 50}}}
    assert table2(accuracy)[["Exact match", "Published"]].to_numpy().tolist() == [
        ["50.0 ± 10.0", "47.0 ± 2.2"]
    ]
    (ax,) = Chart("split", "model", "", rows="model").bars(accuracy[:3]).axes
    assert [bar.get_height() for bar in ax.patches] == [50]
    assert ax.collections[0].get_segments()[0][:, 1].tolist() == [40, 60]


def test_the_paper_profile_has_the_published_settings():
    paper = params("paper").compgen
    train, masks, sizes = paper.train, paper.masks, paper.corpus.sizes
    assert (train.learning_rate, train.epochs, train.batch_size, train.weight_decay) == (1e-4, 500, 256, 0.1)
    assert (masks.learning_rate, masks.epochs, masks.batch_size, masks.penalty) == (5e-4, 300, 256, 1)
    assert (sizes.train, sizes.test, sizes.gen, len(paper.seeds)) == (80_000, 10_000, 12_000, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architecture": {"heads": 5}}, "compgen.architecture: width"),
        ({"seeds": [1, 1]}, "compgen.seeds: .* twice"),
        ({"corpus": {"patterns": ["rc_subj", "rc_subj"]}}, "compgen.corpus.patterns: .* twice"),
        ({"scrub": {"concepts": []}}, "compgen.scrub.concepts"),
        ({"dynamics": [1.0]}, "compgen.dynamics.0"),
        ({"train": {"dropout": 1}}, "compgen.train.dropout"),
        ({"masks": {"rate": 0.1}}, "compgen.masks.rate: unknown key"),
    ],
)
def test_a_bad_setting_is_refused_by_name(changes, message):
    with pytest.raises(InputError, match=message):
        params(**changes)
