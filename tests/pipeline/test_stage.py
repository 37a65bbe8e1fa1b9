"""The guards around a stage, on a toy stage that counts to four and does what `action` says on the way."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from dvc.repo import Repo
from filelock import FileLock

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.slow
SCRIPT = """
import os, resource, signal
from pathlib import Path
import torch
from innerworks.circuits.study.controls import CircuitsFile
from innerworks.core import workers
from innerworks.core.files import write_text
from innerworks.pipeline.stage import run_stage

def main(run):
    checkpoint = run.checkpoint(f"count-{workers.rank()}")
    for step in range((checkpoint.load() or ({}, {"step": 0}))[1]["step"], 4):
        # One write for the line: under torchrun, the pieces of two workers' prints would mix.
        os.write(1, f"step {step}\\n".encode())
        if step == 2:
            exec(os.environ.get("ACTION", ""))
        checkpoint.save({"x": torch.ones(1000)}, {"step": step + 1})
    total = workers.sum_across(torch.ones(1))
    if workers.is_leader():
        write_text("out.txt", f"{run.params.circuits.steps} {total.item():g}")

run_stage(main, CircuitsFile, parallel=True, worker_bytes=lambda run: 2**30)
"""
PIPELINE = """
stages:
  toy:
    cmd: python -m toy
    deps: [toy.py, input.txt]
    params: [circuits.steps]
    outs: [out.txt]
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"
LAUNCHER = (
    "torchrun --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
)


class Toy:
    def __init__(self, folder):
        self.folder = folder
        shutil.copy(ROOT / "params.yaml", folder)
        for name, text in {"toy.py": SCRIPT, "dvc.yaml": PIPELINE, "input.txt": "one"}.items():
            (folder / name).write_text(text)
        Repo.init(str(folder), no_scm=True).close()
        text = re.sub(r"\n  workers: .*", "", (folder / "params.yaml").read_text())
        (folder / "params.yaml").write_text(text.replace("device: auto", "workers: 1\n  device: cpu"))

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new, 1))

    def run(self, action="", command=("python", "-m", "toy")):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = {
            **os.environ,
            "ACTION": action,
            "PATH": path,
            "PYTHONPATH": str(ROOT / "lib"),
            "DVC_NO_ANALYTICS": "1",
        }
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True, timeout=200)
        self.steps = [int(line[-1]) for line in done.stdout.splitlines() if line.startswith("step")]
        return done

    def fails(self, message, action=""):
        done = self.run(action)
        assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
        assert not (self.folder / "out.txt").exists()


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path)


def test_dvc_repro_resumes_after_kill_9_and_a_forced_run_starts_afresh(toy):
    assert toy.run(KILL, ("dvc", "repro")).returncode != 0
    assert toy.run(command=("dvc", "repro")).returncode == 0 and toy.steps == [2, 3]
    assert (toy.folder / "out.txt").read_text() == "5 1"
    assert toy.run(command=("dvc", "repro", "-f")).returncode == 0 and toy.steps == [0, 1, 2, 3]


def test_a_stage_that_outlived_its_dvc_is_not_done_again(toy):
    toy.run()
    assert toy.run(command=("dvc", "repro")).returncode == 0 and toy.steps == []


@pytest.mark.parametrize(
    "change",
    [("params.yaml", "steps: 5 ", "steps: 6 "), ("toy.py", "\n", "#\n"), ("input.txt", "one", "two")],
)
def test_work_is_not_resumed_after_params_code_or_inputs_changed(toy, change):
    toy.run(KILL)
    toy.edit(*change)
    assert toy.run().returncode == 0 and toy.steps == [0, 1, 2, 3]


def test_editing_params_during_a_run_records_nothing(toy):
    edit = "p = Path('params.yaml'); p.write_text(p.read_text().replace('steps: 5 ', 'steps: 6 '))"
    toy.fails("params.yaml: circuits.steps changed while the stage toy ran", edit)


def test_work_during_which_an_input_changed_is_thrown_away(toy):
    toy.fails("input.txt changed while", "Path('input.txt').write_text('two')")
    toy.edit("input.txt", "two", "one")
    assert toy.run().returncode == 0 and toy.steps == [0, 1, 2, 3]


def test_a_full_disk_is_named_and_the_last_checkpoint_stays_whole(toy):
    toy.fails("Cannot write", "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))")
    assert not list(toy.folder.rglob("*.partial"))
    assert toy.run().returncode == 0 and toy.steps == [2, 3]


def test_a_second_run_at_once_is_refused(toy):
    (toy.folder / ".scratch").mkdir()
    with FileLock(toy.folder / ".scratch/toy.lock"):
        toy.fails("Another run of the stage toy is at work")


def test_bad_params_are_refused_before_any_work(toy):
    toy.edit("params.yaml", "threads:", "thread:")
    toy.fails("run.thread: unknown key")
    assert toy.steps == []


@pytest.mark.parametrize(
    "workers",
    [("launcher: null", "launcher: $LAUNCHER"), ("workers: 1", "workers: 2")],
    ids=["launcher", "local"],
)
def test_a_dead_worker_fails_the_stage_and_the_next_run_resumes(toy, workers, monkeypatch):
    monkeypatch.setenv("LAUNCHER", LAUNCHER)
    toy.edit("params.yaml", *workers)
    done = toy.run(f"workers.gather(None); workers.rank() == 1 and {KILL}")
    assert done.returncode == 1 and "error: A worker" in done.stderr
    assert not (toy.folder / "out.txt").exists()
    assert toy.run().returncode == 0 and min(toy.steps) == 2
    assert (toy.folder / "out.txt").read_text() == "5 2"
