"""`innerworks doctor` at toy sizes. Nothing is compiled, and the GPU's part is rehearsed on the CPU."""

import getpass
import json
import math
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from innerworks import circuits, compgen
from innerworks.core import nvidia
from innerworks.core.errors import InputError
from innerworks.core.files import read_json
from innerworks.doctor import (
    engine_checks,
    estimates,
    examination,
    findings,
    learning_checks,
    machine,
    run_doctor,
    shapes,
)

CPU = torch.device("cpu")
PROFILES = estimates.profiles()


@pytest.fixture(autouse=True)
def toy_machine(monkeypatch, tmp_path):
    """No compiler, one profile with a toy model, and no lasting change to the process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    monkeypatch.setattr(nvidia, "cards", list)
    monkeypatch.setattr(examination, "reuse_freed_memory", lambda: None)
    monkeypatch.setattr(examination.gc, "collect", lambda: 0)
    monkeypatch.setattr(machine.psutil, "cpu_percent", lambda interval: 80.0)
    monkeypatch.setattr(machine, "LONG_ENOUGH", 0.001)
    monkeypatch.setattr(estimates, "PRESETS", {PROFILES["smoke"]["model"]: shapes.TOYS["llama"]})
    monkeypatch.setattr(estimates, "profiles", lambda: {"smoke": PROFILES["smoke"]})
    yield
    torch.set_deterministic_debug_mode("default")
    torch.utils.deterministic.fill_uninitialized_memory = True


def test_a_sound_machine_without_a_compiler_passes(capsys):
    assert run_doctor(Path("found/doctor.json"), "cpu") is True
    report, printed = read_json("found/doctor.json", "doctor"), capsys.readouterr().out
    checks = report["checks"]
    skipped = [name for name, finding in checks.items() if finding["status"] != "ok"]
    assert skipped == [
        "Llama-3.1-8B shape",
        "Qwen3-8B shape",
        *(f"{work}, compiled" for work in ("training", "mask", "erasure")),
    ]
    assert report["passed"] is True and "C++ compiler" in checks["mask, compiled"]["summary"]
    assert "Other work takes 80%" in printed
    assert all(finding["summary"] in printed for finding in checks.values())
    for study in ("circuits", "compgen"):
        finding = checks[f"smoke profile, {study}"]
        assert "estimated" in finding["summary"]
        assert all(0 < taken < math.inf for taken in finding["figures"]["estimated_seconds"].values())
    assert str(Path.cwd()) not in json.dumps(report)


def only(monkeypatch, **checks):
    monkeypatch.setattr(examination, "_checks", lambda device: checks.items())


def test_a_failure_is_recorded_without_names_and_the_rest_still_runs(monkeypatch):
    def broken():
        raise OSError(
            "Ada Byron: '/home/Ada Byron/thesis/a.so' on gpu7.lab.example, gpu7: /tmp/x_ada/k.cpp x_ada"
        )

    monkeypatch.setattr(socket, "gethostname", lambda: "gpu7.lab.example")
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(Path, "home", lambda: Path("/home/Ada Byron"))
    only(monkeypatch, broken=broken, later=lambda: findings.verdict(True, "fine"))
    assert run_doctor(Path("doctor.json"), "cpu") is False
    report = read_json("doctor.json", "doctor")
    assert report["passed"] is False and report["checks"]["later"]["status"] == "ok"
    failure = report["checks"]["broken"]
    assert failure["summary"] == "OSError: USER: '.../a.so' on HOST, HOST: .../k.cpp x_USER"
    assert failure["figures"]["traceback"][-1].startswith("test_doctor.py:")


def test_the_file_names_the_check_that_ended_the_process(monkeypatch):
    only(monkeypatch, fatal=lambda: exit(1))
    with pytest.raises(SystemExit):
        run_doctor(Path("doctor.json"), "cpu")
    report = read_json("doctor.json", "doctor")
    assert report["passed"] is None and report["checks"]["fatal"] == {"status": "started"}


def test_an_unusable_gpu_fails_with_its_remedy_and_the_cpu_is_examined(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(nvidia, "cards", lambda: [nvidia.Card("NVIDIA L4", "535.1")])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(
        examination, "_checks", lambda on: [("where", lambda: findings.verdict(True, str(on)))]
    )
    assert run_doctor(Path("doctor.json")) is False
    report = read_json("doctor.json", "doctor")
    assert report["cards"] == [{"name": "NVIDIA L4", "driver": "535.1"}]
    assert "580" in report["checks"]["device"]["summary"] and report["checks"]["where"]["summary"] == "cpu"


def test_a_file_that_cannot_be_written_is_refused_before_the_work(monkeypatch):
    Path("file").touch()
    only(monkeypatch, never=lambda: pytest.exit("it ran"))
    with pytest.raises(InputError, match="Cannot write"):
        run_doctor(Path("file/doctor.json"), "cpu")


@pytest.mark.parametrize("factor", [1.02, math.nan])
def test_wrong_scores_fail(monkeypatch, factor):
    attribute = circuits.attribute

    def spoilt(*arguments, **options):
        scores = attribute(*arguments, **options)
        return SimpleNamespace(values=scores.values * factor, to_frame=scores.to_frame)

    monkeypatch.setattr(circuits, "attribute", spoilt)
    assert engine_checks.against_hugging_face(CPU, torch.float32).status == "failed"


def test_a_model_that_learns_nothing_fails_and_is_not_masked(monkeypatch):
    asked = []
    monkeypatch.setattr(learning_checks, "missing_for_compiling", lambda device: None)
    monkeypatch.setattr(compgen, "train", lambda *arguments, compile: asked.append(compile))
    rehearsal = learning_checks.Rehearsal(CPU, compiled=True)
    assert [rehearsal.training().status, rehearsal.mask().status, asked] == ["failed", "skipped", [True]]


def test_the_measurements_of_a_gpu_with_the_cpu_standing_in(monkeypatch):
    card, shaped = torch.device("cuda", 0), shapes.shaped
    monkeypatch.setattr(
        engine_checks, "shaped", lambda config, on: shaped(config, "cpu" if on == card else on)
    )
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda on: SimpleNamespace(total_memory=8e9))
    monkeypatch.setattr(torch.cuda, "max_memory_reserved", lambda on: 3 * machine.GIB)
    for name in ("synchronize", "reset_peak_memory_stats"):
        monkeypatch.setattr(torch.cuda, name, lambda on: None)
    found = engine_checks.at_full_size(shapes.TOYS["qwen3"], card)
    assert found.status == "ok" and found.summary.count("in 3.0 GiB") == 3
    assert found.figures["deviation"]["agrees"]
    too_large = engine_checks.at_full_size(shapes.LLAMA_8B, card)
    assert too_large.status == "skipped" and "7.5 GiB" in too_large.summary


def test_a_rate_leaves_out_the_hash_of_the_weights(monkeypatch):
    """A stage hashes them once. Within every timed call, the hash would count as the work of a few pairs."""
    hashes, within_timings = [], []

    def seconds_each(work, device, most):
        before = len(hashes)
        work(1)
        within_timings.append(len(hashes) - before)
        return 1.0

    monkeypatch.setattr("innerworks.circuits.backends.base.fingerprint", lambda _: hashes.append(1) or "0")
    monkeypatch.setattr(estimates, "seconds_each", seconds_each)
    estimates.circuits_time(PROFILES["smoke"], CPU)
    assert hashes and within_timings == [0, 0]


def test_every_profile_has_a_model_of_known_shape():
    assert {profile["model"] for profile in PROFILES.values()} <= shapes.PRESETS.keys()
    sizes = [
        shapes.shaped(shapes.PRESETS[name], "meta").hf.num_parameters() for name in ("llama", "qwen3-8b")
    ]
    assert sizes == [8_030_261_248, 8_190_735_360]


def test_the_work_of_the_papers_profile_counted_by_hand():
    work = estimates.compgen_work(PROFILES["paper"]["compgen"], patterns=2, concepts=8)
    # 3 seeds; 313 batches for 500 epochs; 2 patterns of 5 checkpoints and 3 controls, 59 batches for 300.
    assert (work["training"], work["masks"]) == (3 * 313 * 500, 3 * 2 * 8 * 59 * 300)
    assert work["erasure"] == 3 * 2 * 8 * (1 + 5 + 7) * 9000
    twins = estimates.twin_steps(PROFILES["paper"]["compgen"], patterns=2, tasks=2)
    assert twins == {"training": 3 * (313 * 500 + 4 * 3000), "masks": 3 * 2 * 9 * 59 * 300}
    # One seed, 2 patterns, 3 rules and 2 more lambdas, to four times the paper's budget.
    assert estimates.sweep_steps(PROFILES["paper"]["compgen"], tasks=2) == 2 * 5 * 4 * 17_700
    work = estimates.circuits_work(PROFILES["paper"]["circuits"] | {"tasks": ["agreement"]})
    # Four tokens vary. Pairs score edges by EAP-IG in two wordings and by EAP, and they score neurons.
    # 370 steps learn on 4 pairs each.
    assert work["attribution"] == pytest.approx(4 * (500 * 3.2 + 370 * 4))
    # 6 matrices of 3 runs, the core, twice 5 random circuits, 8 runs for wordings, twice 20 for sizes.
    # At 3 sizes each, there are 2 lesions and 6 knock-outs, and both controls run the whole model twice.
    assert work["patching"] == 4 * (500 * (18 + 1 + 10 + 8 + 40 + 8 + 20) + 48 * 125)


def test_a_rate_is_not_spoilt_by_a_slow_start(monkeypatch):
    clock = [0.0]

    def work(count):
        clock[0] += 0.01 + 0.02 * count + 1.5 * (clock[0] == 0)

    monkeypatch.setattr(machine, "LONG_ENOUGH", 1.0)
    monkeypatch.setattr(machine, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    assert machine.seconds_each(work, CPU) == pytest.approx(0.02, rel=0.02)


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0.2, "1 s"), (119, "119 s"), (1510, "25 minutes"), (4e4, "11 hours"), (1e8, "1,200 days")],
)
def test_durations(seconds, words):
    assert estimates.in_words(seconds) == words
