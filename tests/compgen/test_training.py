import copy
import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional as F

from innerworks.compgen.seq2seq import batches, training
from innerworks.compgen.seq2seq.batches import Sentences
from innerworks.compgen.seq2seq.masks import gated_weights, train_mask
from innerworks.compgen.seq2seq.model import Architecture, Transformer
from innerworks.compgen.seq2seq.training import new_model, train
from innerworks.core.errors import InputError
from innerworks.core.resume import Checkpoint
from innerworks.probing.masks import concatenated, load_mask
from innerworks.probing.optimise import Optimiser, Schedule

SCHEDULE = Schedule(
    epochs=2.5, batch_size=8, learning_rate=1e-3, warmup_epochs=1, decay_share=0.3, clip=1.0, dropout=0.1
)


class Killed(Exception):
    pass


class Dying(Checkpoint):
    """Saves after every step, and the process dies after the given number of saves."""

    def __init__(self, path, saves):
        super().__init__(path, every=0)
        self.saves = saves

    def child(self, name):
        self.path /= name
        return self

    def save(self, tensors, meta=None):
        super().save(tensors, meta)
        self.saves -= 1
        if not self.saves:
            raise Killed


def weights(model, pairs, checkpoint=None):
    model = copy.deepcopy(model)
    losses = train(model, pairs, SCHEDULE, seed=3, checkpoint=checkpoint)
    return {**model.state_dict(), "losses": torch.tensor(losses)}


def gates(model, pairs, checkpoint=None):
    return train_mask(model, pairs, replace(SCHEDULE, learning_rate=0.1), seed=3, checkpoint=checkpoint)


@pytest.mark.parametrize("fit", [weights, gates])
def test_a_run_killed_twice_ends_with_the_bytes_of_an_unbroken_one(fit, untrained, reversals, tmp_path):
    pairs = reversals[:20]  # 3 batches an epoch, 8 steps
    for saves in (2, 4):
        with pytest.raises(Killed):
            fit(untrained, pairs, Dying(tmp_path, saves))
    resumed = fit(untrained, pairs, last := Dying(tmp_path, 100))
    assert last.saves == 98
    torch.testing.assert_close(resumed, fit(untrained, pairs), atol=0, rtol=0)


@pytest.mark.parametrize("fit", [weights, gates])
def test_a_model_with_permuted_columns_takes_up_nothing(fit, untrained, reversals, tmp_path):
    fit(untrained, reversals[:20], Checkpoint(tmp_path, every=0))
    matrix = untrained.encoder[0]["attention"].out.weight
    matrix.data = matrix.data.roll(1, dims=1)
    found = fit(untrained, reversals[:20], Checkpoint(tmp_path))
    torch.testing.assert_close(found, fit(untrained, reversals[:20]), atol=0, rtol=0)


def test_a_truncated_checkpoint_is_named_and_the_work_redone(untrained, reversals, tmp_path, caplog):
    with pytest.raises(Killed):
        weights(untrained, reversals[:20], Dying(tmp_path, 3))
    (file,) = tmp_path.glob("*/*")
    file.write_bytes(file.read_bytes()[:-1000])
    redone = weights(untrained, reversals[:20], Checkpoint(tmp_path))
    assert f"{file} is damaged" in caplog.text
    torch.testing.assert_close(redone, weights(untrained, reversals[:20]), atol=0, rtol=0)


@pytest.mark.parametrize("fit", [train, train_mask])
@pytest.mark.parametrize("other", ["weights", "sentences", "schedule", "seed"])
def test_a_checkpoint_of_other_work_is_not_taken_up(fit, other, untrained, trained, reversals, tmp_path):
    def result(checkpoint, weights=untrained, sentences=reversals[:8], schedule=SCHEDULE, seed=0):
        model = copy.deepcopy(weights)
        return fit(model, sentences, schedule, seed=seed, checkpoint=checkpoint), model.state_dict()

    result(Checkpoint(tmp_path, every=0))
    others = {
        "weights": trained,
        "sentences": reversals[8:16],
        "schedule": replace(SCHEDULE, clip=0.01),
        "seed": 1,
    }
    change = {other: others[other]}
    torch.testing.assert_close(result(str(tmp_path), **change), result(None, **change), atol=0, rtol=0)


def test_an_interrupted_call_resumes_on_the_same_model_object(untrained, reversals, tmp_path):
    expected = weights(untrained, reversals[:20])
    with pytest.raises(Killed):
        train(untrained, reversals[:20], SCHEDULE, seed=3, checkpoint=Dying(tmp_path, 5))
    steps = []
    train(untrained, reversals[:20], SCHEDULE, seed=3, checkpoint=tmp_path, after_step=steps.append)
    assert steps == [6, 7, 8]
    assert all(tensor.equal(expected[name]) for name, tensor in untrained.state_dict().items())


@pytest.mark.parametrize("fit", [weights, gates])
def test_a_batch_in_pieces_gives_the_step_of_the_whole_batch(fit, untrained, reversals, monkeypatch):
    monkeypatch.setitem(globals(), "SCHEDULE", replace(SCHEDULE, dropout=0.0, precision="float32"))
    pairs = [*reversals[:7], (("a", "b") * 70, ("A",))]
    assert len(Sentences(untrained, pairs).by_length(8)) == 2
    in_pieces = fit(untrained, pairs)
    monkeypatch.setattr(batches, "ORDINARY", 1000)
    for name, whole in fit(untrained, pairs).items():
        if not name.endswith("key.bias"):
            torch.testing.assert_close(in_pieces[name], whole, atol=1e-3 if fit is gates else 5e-5, rtol=0)


def test_what_cannot_fit_or_is_not_there_is_refused_by_name(untrained, reversals, monkeypatch):
    with pytest.raises(InputError, match="width 65536.*at least .* GiB"):
        new_model(reversals, Architecture(layers=300, width=65536))
    with pytest.raises(InputError, match="no sentences"):
        train(untrained, [], SCHEDULE)
    monkeypatch.setattr(training, "total_memory", lambda device: 2**21)
    with pytest.raises(InputError, match="batch_size"):
        train_mask(untrained, reversals, replace(SCHEDULE, batch_size=640))
    assert training.least_bytes(untrained.shape, 1, 0) == 4 * len(concatenated(gated_weights(untrained)))


def test_a_diverged_loss_is_an_error_and_is_never_saved(untrained, reversals, tmp_path):
    checkpoint = Checkpoint(tmp_path, every=0)
    with pytest.raises(InputError, match=r"diverged.*Lower the learning rate from 1e\+30"):
        train(untrained, reversals[:20], replace(SCHEDULE, learning_rate=1e30), checkpoint=checkpoint)
    assert all(
        tensor.isfinite().all() for file in tmp_path.glob("*/*") for tensor in load_file(file).values()
    )


@pytest.mark.parametrize("boost", [1, 4])
def test_steps_equal_plain_adamw_on_the_mean_token_loss(untrained, reversals, boost):
    pairs, plain = reversals[:16], copy.deepcopy(untrained)
    schedule = Schedule(
        epochs=3,
        batch_size=16,
        learning_rate=1e-3,
        weight_decay=0.5,
        precision="float32",
        embedding_boost=boost,
    )
    (loss,) = train(untrained, pairs, schedule)

    decays = {p: p.dim() == 2 and "embedding" not in name for name, p in plain.named_parameters()}
    adam = torch.optim.AdamW([{"params": [p], "weight_decay": 0.5 * yes} for p, yes in decays.items()], 1e-3)
    for group, (name, _) in zip(adam.param_groups, plain.named_parameters(), strict=True):
        group["lr"] *= boost if "embedding" in name else 1
    (batch,), losses = Sentences(plain, pairs).by_length(16), []
    for _ in range(3):
        adam.zero_grad()
        losses.append(F.cross_entropy(plain(batch.source, batch.prefix).mT, batch.expected, ignore_index=0))
        losses[-1].backward()
        adam.step()
    assert loss == pytest.approx(sum(losses).item() / 3, rel=1e-5)
    assert_same_weights(untrained, plain)


def assert_same_weights(one, other):
    """A key's bias has no effect, so its gradient is rounding error, which Adam scales up to full steps."""
    for (name, own), theirs in zip(one.named_parameters(), other.parameters(), strict=True):
        if not name.endswith("key.bias"):
            torch.testing.assert_close(own, theirs, atol=5e-5, rtol=0)


def test_the_rate_rises_holds_and_falls():
    schedule = Schedule(epochs=10, batch_size=4, learning_rate=8, warmup_epochs=2, decay_share=0.4)
    assert schedule.steps(3) == 10
    assert [schedule.rate(step, 10) for step in range(10)] == [4, 8, 8, 8, 8, 8, 8, 6, 4, 2]


def test_clipping_bounds_the_gradient(untrained, reversals):
    x = torch.zeros(4, requires_grad=True)
    optimiser = Optimiser({"x": x}, (), replace(SCHEDULE, clip=0.5))
    optimiser.step(
        lambda batch, step, part: 100 * x.sum(), Sentences(untrained, reversals[:1]).by_length(1)[0], 0, 0.1
    )
    assert optimiser.state["exp_avg"]["x"].norm() == pytest.approx(0.1 * 0.5)


WORKER = """
import json, sys, torch
from innerworks.compgen import save_mask, train_mask
from innerworks.compgen.seq2seq.model import Transformer
from innerworks.probing.optimise import Schedule
from innerworks.compgen.seq2seq.training import train
from innerworks.core import workers

rank, (pairs, settings) = int(sys.argv[1]), json.load(open("job.json"))
torch.distributed.init_process_group("gloo", sys.argv[2], rank=rank, world_size=2)
model = Transformer.load("start")
save_mask(f"mask-{rank}", train_mask(model, pairs, Schedule(**settings)))
train(model, pairs, Schedule(**settings))
model.save(f"model-{rank}")
workers.gather(None)
torch.distributed.destroy_process_group()
"""


@pytest.mark.slow
def test_two_workers_with_uneven_shards_give_the_result_of_one(untrained, reversals, tmp_path):
    pairs = reversals[:15]  # batches of 7, 7 and 1: shards of 4 and 3, and then of 1 and none
    settings = {"epochs": 2, "batch_size": 7, "learning_rate": 1e-3, "clip": 1.0, "precision": "float32"}
    untrained.save(tmp_path / "start")
    (tmp_path / "job.json").write_text(json.dumps([pairs, settings]))
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": loopback}
    meeting = (tmp_path / "meeting").as_uri()
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER, rank, meeting], cwd=tmp_path, env=env)
        for rank in "01"
    ]
    try:
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    theta = train_mask(untrained, pairs, Schedule(**settings))
    train(untrained, pairs, Schedule(**settings))
    for name in ("mask", "model"):
        assert (tmp_path / f"{name}-0").read_bytes() == (tmp_path / f"{name}-1").read_bytes()
    torch.testing.assert_close(load_mask(tmp_path / "mask-0"), theta, atol=5e-5, rtol=0)
    assert_same_weights(Transformer.load(tmp_path / "model-0"), untrained)
