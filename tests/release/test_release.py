"""The promises to users, held against what release e4ed7a3 offered and wrote.

`e4ed7a3/run/` is a whole run of that release at toy size, on a random language model. Beside its outputs
lie the two kinds of file that no run keeps: a saved circuit, and the state of unfinished work.
"""

import json
import runpy
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import typer
from dvc.repo import Repo
from safetensors.torch import load_file

from innerworks import circuits, cli
from innerworks.circuits.measurements import Measurements
from innerworks.circuits.source import ModelSource
from innerworks.circuits.tasks.pairset import PairSet
from innerworks.compgen.corpus import Corpus
from innerworks.compgen.masks import load_mask
from innerworks.compgen.model import Transformer
from innerworks.core.files import read_json, read_table
from innerworks.core.params import read_yaml
from innerworks.core.resume import Checkpoint
from innerworks.moved import MOVED
from innerworks.pipeline.record import flatten
from innerworks.pipeline.stage import Run
from innerworks.project.params import load_params
from innerworks.project.runs import load_runs
from innerworks.report.contents import read_contents

ROOT = Path(__file__).parents[2]
RELEASE = Path(__file__).parent / "e4ed7a3"
RUN = RELEASE / "run"
STAGES = read_yaml(RUN / "dvc.lock")["stages"]
COMMANDS = {
    "init": "folder --profile",
    "profile": "name",
    "export": "name --study --force",
    "compare": "runs --out",
    "circuits": "model files --out --group --column --tokenizer --verbatim --sheet --encoding "
    "--steps --share --device",
}


def stored(pattern):
    found = sorted(RUN.glob(pattern))
    assert found, pattern
    return found


def test_a_program_written_against_it_gives_the_same_results(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RUN, tmp_path / "run"))
    results = runpy.run_path(str(RELEASE / "program.py"))["results"]
    for name, expected in json.loads((RELEASE / "expected.json").read_text(encoding="utf-8")).items():
        if np.asarray(expected).dtype == float:
            expected = pytest.approx(expected, rel=1e-4, abs=1e-5)
        assert results[name] == expected, name


def test_its_params_keep_their_values_and_its_stages_their_names(tmp_path):
    parsed = flatten(load_params(RELEASE / "params.yaml").model_dump())
    assert flatten(read_yaml(RELEASE / "params.yaml")).items() <= parsed.items()
    assert (ROOT / parsed["compgen.corpus.source"]).is_file()

    shutil.copy(ROOT / "dvc.yaml", tmp_path)
    shutil.copy(RUN / "params.yaml", tmp_path)
    with Repo.init(str(tmp_path), no_scm=True) as repo:
        stages = {stage.name: stage for stage in repo.index.stages}
        assert set(STAGES) <= set(stages)
        for dependency in (dep for stage in stages.values() for dep in stage.params):
            assert set(dependency.read_params()) == set(dependency.params), "DVC would miss a key"


@pytest.mark.parametrize("command", COMMANDS)
def test_its_commands_keep_their_arguments_and_flags(command):
    offered = typer.main.get_command(cli.app).commands[command].params
    assert set(COMMANDS[command].split()) <= {name for parameter in offered for name in parameter.opts}


@pytest.mark.parametrize("old", MOVED)
def test_a_moved_module_gives_the_very_classes_of_its_new_homes(old):
    module = import_module(f"innerworks.{old}")
    for home in MOVED[old]:
        names = vars(import_module(f"innerworks.{home}"))
        assert all(getattr(module, name) is value for name, value in names.items() if isinstance(value, type))
    assert not (ROOT / "lib/innerworks" / f"{old.replace('.', '/')}.py").exists()


def test_its_scores_say_that_their_metric_is_unknown():
    scores = circuits.Scores.load(RUN / "data/circuits/scores/own.safetensors")
    assert (scores.metric, scores.method) == (None, None)


def test_its_tensors_open_whole():
    readers = {
        "data/circuits/**/scores/*": lambda path: {"sums": circuits.Scores.load(path).sums},
        "circuit.safetensors": lambda path: {"edges": circuits.Circuit.load(path).edges},
        "data/circuits/**/measurements.safetensors": lambda path: {
            f"{number}/{name}": array
            for number, arrays in enumerate(Measurements.load(path).tasks.values())
            for name, array in arrays.items()
        },
        "models/compgen/base/*/*.safetensors": lambda path: Transformer.load(path).state_dict(),
        "models/compgen/masks/*/*.safetensors": load_mask,
        "unfinished/*/state.safetensors": lambda path: Checkpoint(path.parent).load()[0],
    }
    for pattern, read in readers.items():
        for path in stored(pattern):
            tensors = {name: torch.as_tensor(values) for name, values in read(path).items()}
            torch.testing.assert_close(tensors, load_file(path), atol=0, rtol=0)
    scores = circuits.Scores.load(RUN / "data/circuits/scores/own.safetensors")
    assert (scores.counts, scores.top(0.3)) == ((1,) * 4, circuits.Circuit.load(RUN / "circuit.safetensors"))


def test_its_documents_and_tables_open_whole():
    for path in (*stored("[dp]*/**/*.json"), *stored("models/**/*.json"), *stored("metrics/*/*.json")):
        written = json.loads(path.read_text(encoding="utf-8"))
        kind, _ = written.pop("format"), written.pop("format_version")
        assert written.items() <= read_json(path, kind).items()
    for path in stored("*/**/*.csv"):
        written = pd.read_csv(path).drop(columns="format_version")
        assert read_table(path)[list(written)].shape == written.shape

    assert ModelSource.read(RUN / "models/language_model.json").id == "language-model"
    pairs = PairSet.load(RUN / "data/circuits/pairs/own/own.json")
    assert set(pairs.find + pairs.evaluate) == set(circuits.read_pairs(RUN / "own.csv"))
    corpus = Corpus.load(RUN / "data/compgen/corpus")
    assert sum(map(len, corpus.splits.values())) == 102 and all(e.labels for e in corpus["scrub"])
    assert read_contents(RUN / "plots/compgen")[0].title.startswith("Table 2")
    (run,) = load_runs([str(RUN)])
    assert (set(run.metrics), run.params["circuits.share"]) == ({"circuits", "compgen"}, 0.3)
    assert run.model["model.first_token"] == "not recorded"


@pytest.fixture(scope="module")
def rerun(tmp_path_factory):
    """The same params through today's stages, in this process and short of the figures."""
    folder = tmp_path_factory.mktemp("rerun")
    shutil.copytree(RUN / "language-model", folder / "language-model")
    shutil.copy(RUN / "own.csv", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, stage in STAGES.items():
            module, *args = stage["cmd"].split()[2:]
            if not name.endswith("report"):
                import_module(module).main(
                    Run(load_params(RUN / "params.yaml"), args, Path(".scratch", name))
                )
    return folder


def test_its_params_give_the_same_pairs_and_sentences(rerun):
    for path in stored("data/circuits/pairs/*/*"):
        assert PairSet.load(rerun / path.relative_to(RUN)) == PairSet.load(path)
    assert Corpus.load(rerun / "data/compgen/corpus") == Corpus.load(RUN / "data/compgen/corpus")


def test_its_params_give_the_same_scores_weights_and_masks(rerun):
    """To within rounding, which differs between processors."""
    for path in stored("[dm]*/**/*.safetensors"):
        tensors = load_file(rerun / path.relative_to(RUN))
        for name, expected in load_file(path).items():
            # Adam scales a gradient that is only rounding error up to full steps. A key's bias has no other,
            # and a mask, whose rate is 150 times the model's, has a few such gates.
            if "masks" in path.parts:
                assert ((tensors[name] - expected).abs() < 0.01).float().mean() > 0.9, (path, name)
            elif not name.endswith("key.bias"):
                np.testing.assert_allclose(tensors[name], expected, atol=1e-4, err_msg=f"{path} {name}")


def test_its_params_give_the_same_tables_and_metric_keys(rerun):
    for path in stored("metrics/*/*.csv"):
        ours, theirs = read_table(rerun / path.relative_to(RUN)), read_table(path)
        text = list(theirs.select_dtypes(exclude="number"))
        assert ours[list(theirs)].shape == theirs.shape and ours[text].equals(theirs[text]), path
    (ours,), (theirs,) = load_runs([str(rerun)]), load_runs([str(RUN)])
    for study, metrics in theirs.metrics.items():
        assert {key: ours.metrics[study][key] for key in metrics} == pytest.approx(metrics, abs=2e-3)
