"""A toy pipeline with the real one's layout, whose stages take no time."""

import shutil
import subprocess
import sys

import pytest
from dvc.cli import main as dvc_main

from innerworks import cli

STAGE = """
import json, pathlib, sys

name, value = sys.argv[1], float(sys.argv[2])
with open(pathlib.Path(__file__).with_name("calls.log"), "a") as log:
    print(name, file=log)


def write(path, text):
    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(path).write_text(text)


if name == "score":
    write("data/scores.txt", str(value))
else:
    if name == "circuits":
        score = float(open("data/scores.txt").read())
        cell = {"calc_calc": score, "calc_lang": score / 2, "p": 0.01, "p_exact": None}
        metrics = {"tasks_solved": 7, "faithfulness": cell, "iou": cell}
    else:
        metrics = {"mt": {"base": {"test": 99.5, "pp_iobj": value}, "pp_iobj_sub": {"test": 98, "gen": 90}}}
    write(f"metrics/{name}.json", json.dumps({name: metrics | {"format_version": 1}}))
    write(f"metrics/{name}/table.csv", f"task,value,format_version\\nsva,{value},1\\n")
    items = [{"kind": "table", "title": name, "caption": "", "path": f"metrics/{name}/table.csv"}]
    contents = {"format": "report-contents", "format_version": 1, "items": items}
    write(f"plots/{name}/contents.json", json.dumps(contents))
"""

PIPELINE = """
stages:
  score:
    cmd: PYTHON stages/toy.py score ${circuits.share}
    deps: [stages/toy.py]
    params: [model, circuits.share]
    outs: [data/scores.txt]
  circuits:
    cmd: PYTHON stages/toy.py circuits 0
    deps: [data/scores.txt]
    metrics: [metrics/circuits.json: {cache: false}, metrics/circuits/table.csv: {cache: false}]
    plots: [plots/circuits: {cache: false}]
  compgen:
    cmd: PYTHON stages/toy.py compgen ${compgen.epochs}
    params: [compgen]
    metrics: [metrics/compgen.json: {cache: false}, metrics/compgen/table.csv: {cache: false}]
    plots: [plots/compgen: {cache: false}]
"""
PARAMS = "model: gpt2\ncircuits:\n  share: 0.5\ncompgen:\n  epochs: 3\nrun:\n  threads: 1\n"


class Shell:
    """The three programs that a user types, in the current folder."""

    @staticmethod
    def git(*arguments):
        return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout

    @staticmethod
    def dvc(*arguments):
        assert dvc_main([*arguments]) == 0

    @staticmethod
    def innerworks(*arguments):
        cli.app([*map(str, arguments)], standalone_mode=False)


@pytest.fixture
def shell():
    return Shell


@pytest.fixture(scope="session")
def finished_toy(tmp_path_factory):
    root = tmp_path_factory.mktemp("toy")
    (root / "stages").mkdir()
    (root / "stages/toy.py").write_text(STAGE)
    (root / "dvc.yaml").write_text(PIPELINE.replace("PYTHON", f"env '{sys.executable}' -S"))
    (root / "params.yaml").write_text(PARAMS)
    (root / ".gitignore").write_text("calls.log\ndvc_plots\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setenv("DVC_NO_ANALYTICS", "1")
        Shell.git("init")
        Shell.git("config", "user.name", "test")
        Shell.git("config", "user.email", "test@localhost")
        Shell.dvc("init", "--quiet")
        Shell.dvc("config", "core.analytics", "false")
        Shell.dvc("config", "core.check_update", "false")
        Shell.dvc("repro")
        Shell.git("add", "--all")
        Shell.git("commit", "--message", "First run")
    return root


@pytest.fixture
def toy(finished_toy, tmp_path, monkeypatch):
    """A committed, finished run, as the current folder."""
    root = shutil.copytree(finished_toy, tmp_path / "toy")
    monkeypatch.chdir(root)
    return root
