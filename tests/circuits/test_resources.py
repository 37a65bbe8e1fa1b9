"""Memory, resuming, and the GPU path."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from benchmarks.shapes import LLAMA_8B, QWEN3_8B, long_pairs, peak_bytes, shaped
from innerworks import circuits
from innerworks.circuits.methods import batching, patching
from innerworks.circuits.methods.attribution import eap_ig
from innerworks.circuits.methods.batching import Batcher
from innerworks.circuits.methods.patching import edge_effects
from innerworks.circuits.study.checks import require_room_for_study
from innerworks.core import devices
from innerworks.core.errors import InputError
from innerworks.core.resume import Checkpoint
from innerworks.project.params import load_params

SMALL = LLAMA_8B | {"hidden_size": 128, "intermediate_size": 448, "num_hidden_layers": 4, "vocab_size": 1000}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2}


def random_circuit(graph, share=0.3):
    return circuits.Circuit(graph, np.random.default_rng(0).random(graph.edges) < share)


@pytest.mark.slow
@pytest.mark.parametrize("config", [LLAMA_8B, QWEN3_8B], ids=["llama", "qwen3"])
def test_the_engine_at_8b_shapes_keeps_to_its_device(config):
    """Fake tensors hold no data, and refuse to mix devices or shapes."""
    model = shaped(config, "meta")
    pairs = long_pairs(2, 20, start=6, ragged=True)
    plan = model.prepare(random_circuit(model.graph, 0.025), base_is_a_run=False)
    batcher = Batcher(model, pairs)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        batch = batcher([0, 1])
        scores, _ = batch.edge_scores(eap_ig(1), [0, 0], 1)
        metrics = list(map(batch.measure, batch.patched_runs([plan], None)))
    assert model.graph.edges in (1_592_881, 2_022_463)
    assert (scores.shape, scores.dtype, scores.device.type) == ((1, model.graph.edges), torch.float32, "meta")
    assert [(m.shape, m.device.type) for m in metrics] == [((2,), "meta")] * 2


@pytest.mark.parametrize("config", [LLAMA_8B, QWEN3_8B], ids=["llama", "qwen3"])
def test_8b_models_are_planned_for_a_40_gb_card_with_long_prompts(config, monkeypatch):
    monkeypatch.setattr(devices, "total_memory", lambda device: 40 * 10**9)
    model, pairs = shaped(config, "meta"), long_pairs(20, 300)
    for steps in (5, None):
        batches = Batcher(model, pairs).plan(steps)
        assert sorted(sum(batches, [])) == list(range(20)) and 1 < len(batches) < 20


@pytest.mark.parametrize("config", [LLAMA_8B, QWEN3_8B], ids=["llama", "qwen3"])
def test_8b_models_get_through_every_step_on_a_24_gb_card(config, monkeypatch):
    """Such cards offer 22 GiB or more. The longest word problems have some 160 tokens."""
    model, params = shaped(config, "meta"), load_params(Path(__file__).parents[2] / "params.yaml").circuits
    params = params.model_copy(update={"controls": params.controls.model_copy(update={"exact_edges": 96})})
    needs = []
    monkeypatch.setattr(batching, "require_room", lambda name, needed, *_: needs.append(needed))
    require_room_for_study(model, params, long_pairs(1, 160))
    assert len(needs) == 5 and max(needs) < 0.85 * 22 * 2**30


def test_the_first_work_on_a_model_is_not_charged_with_its_weights():
    model = shaped(SMALL | {"vocab_size": 1001}, "meta")
    assert peak_bytes(lambda: Batcher(model, long_pairs(2, 10))) < model.weight_bytes / 100


def test_a_control_that_lacks_memory_is_refused_before_any_work(monkeypatch):
    """Only exact effects widen the MLP's matrices, which here take 16 MiB each in float32."""
    sizes = {"hidden_size": 128, "intermediate_size": 2**15, "num_hidden_layers": 1, "vocab_size": 256}
    model, pairs = shaped(LLAMA_8B | sizes | {"head_dim": 4}, "cpu"), long_pairs(1, 3)
    params = load_params(Path(__file__).parents[2] / "params.yaml").circuits
    monkeypatch.setattr(devices, "total_memory", lambda device: 42 * 2**20)
    require_room_for_study(model, params, pairs)
    params = params.model_copy(update={"controls": params.controls.model_copy(update={"exact_edges": 96})})
    with pytest.raises(InputError, match="needs a device with"):
        require_room_for_study(model, params, pairs)


@pytest.mark.parametrize("steps", [5, "midpoint", "learn", None, "exact"])
@pytest.mark.parametrize(("count", "length", "start"), [(16, 24, 4), (2, 250, 1), (8, 200, 190)])
def test_the_estimate_bounds_the_measured_peak(steps, count, length, start):
    model = shaped(SMALL, "cpu", torch.float32)
    pairs = long_pairs(count, length, start)
    if steps == "exact":
        edges = np.arange(0, model.graph.edges, 100)
        peak = peak_bytes(lambda: edge_effects(model, pairs, edges))
    elif steps == "learn":
        peak = peak_bytes(lambda: circuits.learn(model, pairs, "maximise", steps=2, batch_size=count))
    elif steps == "midpoint":
        peak = peak_bytes(lambda: circuits.attribute(model, pairs, method=steps, batch_size=count))
    elif steps:
        peak = peak_bytes(lambda: circuits.attribute(model, pairs, steps, batch_size=count))
    else:
        peak = peak_bytes(
            lambda: patching.patch(model, pairs, [random_circuit(model.graph)], batch_size=count)
        )
    assert peak <= model.batch_bytes(pairs, 1, steps) <= 2.5 * peak


@pytest.mark.parametrize("work", ["neurons", "lesion"])
@pytest.mark.parametrize(("count", "length", "start"), [(8, 24, 4), (1, 250, 1), (3, 200, 190)])
def test_the_estimate_for_neurons_bounds_every_scorer_and_position(work, count, length, start):
    model, pairs = shaped(SMALL, "cpu", torch.float32), long_pairs(count, length, start)
    calls = [partial(circuits.lesion, model, pairs, ["m0", "m2.n1"])]
    if work == "neurons":
        calls = [partial(circuits.neurons, model, pairs, 1, method=m) for m in ("eap-ig", "midpoint")]
    peaks = [peak_bytes(partial(c, positions=p, batch_size=count)) for c in calls for p in ("all", "last")]
    assert max(peaks) <= model.batch_bytes(pairs, 1, work) <= 2.5 * max(peaks)


def test_a_batch_is_halved_when_memory_runs_out(llama, pairs, monkeypatch):
    circuit = random_circuit(llama.graph)
    expected = circuits.attribute(llama, pairs).values, patching.patch(llama, pairs, [circuit])
    make, most = Batcher.__call__, [2]

    def small_device(self, indices):
        if len(indices) > most[0]:
            raise torch.OutOfMemoryError
        return make(self, indices)

    monkeypatch.setattr(Batcher, "__call__", small_device)
    np.testing.assert_allclose(circuits.attribute(llama, pairs).values, expected[0], atol=2e-5)
    np.testing.assert_allclose(patching.patch(llama, pairs, [circuit]), expected[1], atol=1e-4)
    most[0] = 0
    with pytest.raises(InputError, match="Out of memory with a single pair"):
        circuits.attribute(llama, pairs)


class Killed(BaseException):
    pass


WORK = {
    "attribution": lambda m, p, c: circuits.attribute(m, p, 2, batch_size=1, checkpoint=c).values,
    "patching": lambda m, p, c: patching.patch(
        m, p, [random_circuit(m.graph)] * 2, batch_size=2, checkpoint=c
    ),
    "learning": lambda m, p, c: circuits.learn(m, p, steps=6, batch_size=2, checkpoint=c).values,
    "positions": lambda m, p, c: circuits.by_position(
        m, p, random_circuit(m.graph), 1, batch_size=1, checkpoint=c
    ).score.to_numpy(),
    "means": lambda m, p, c: patching.patch(m, p, [], ablation="mean", batch_size=1, checkpoint=c),
    "exact": lambda m, p, c: edge_effects(m, p, np.arange(0, 200, 20), checkpoint=c),
    "neurons": lambda m, p, c: circuits.neurons(m, p, 1, folds=2, batch_size=1, checkpoint=c).sums,
    "lesion": lambda m, p, c: circuits.lesion(m, p, "m1", "last", batch_size=3, checkpoint=c).values,
}


@pytest.mark.parametrize("work", WORK)
def test_killed_work_resumes_to_the_same_bytes(llama, pairs, tmp_path, monkeypatch, work):
    saves, save = [], Checkpoint.save

    def counted(self, *args):
        save(self, *args)
        saves.append(self)
        if len(saves) == 3 and "killed" in self.path.parts:
            raise Killed

    monkeypatch.setattr(Checkpoint, "save", counted)
    with pytest.raises(Killed):
        WORK[work](llama, pairs, Checkpoint(tmp_path / "killed", every=0))
    resumed = WORK[work](llama, pairs, Checkpoint(tmp_path / "killed", every=0))
    both = len(saves)
    unbroken = WORK[work](llama, pairs, Checkpoint(tmp_path / "unbroken", every=0))
    assert resumed.tobytes() == unbroken.tobytes()
    assert len(saves) == 2 * both, "work was done twice"


def test_weights_with_the_same_row_sums_take_up_no_unfinished_work(random_hf, words, pairs, tmp_path):
    model = circuits.load_model(hf := random_hf("llama"), words)
    before = circuits.attribute(model, pairs, checkpoint=tmp_path)
    for layer in hf.model.layers:
        layer.self_attn.o_proj.weight.data = layer.self_attn.o_proj.weight.data.roll(8, 1)
    after = circuits.attribute(model, pairs, checkpoint=tmp_path)
    assert after.model != before.model and not np.allclose(after.values, before.values)
    np.testing.assert_array_equal(after.values, circuits.attribute(model, pairs).values)


def test_a_metric_that_differs_only_on_large_logits_takes_up_no_unfinished_work(llama, pairs, tmp_path):
    def scores(limit, checkpoint):
        def metric(logits, _):
            return (logits[:, 5] + 10).clamp(-limit, limit)

        return circuits.attribute(llama, pairs, metric=metric, checkpoint=checkpoint).values

    assert not np.array_equal(scores(50, tmp_path), scores(4, tmp_path))
    np.testing.assert_array_equal(scores(4, tmp_path), scores(4, None))


def test_a_change_to_a_file_that_the_metric_reads_takes_up_no_unfinished_work(llama, pairs, tmp_path):
    def scores(token):
        (tmp_path / "token").write_text(token)
        return circuits.attribute(llama, pairs, metric=metric, checkpoint=tmp_path / "kept").values

    def metric(logits, _):
        return logits[:, int((tmp_path / "token").read_text())]

    assert not np.array_equal(scores("5"), scores("6"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("family", ["gpt2", "llama", "qwen2", "qwen3"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.15)])
def test_cuda_agrees_with_the_cpu(random_hf, words, pairs, family, dtype, tolerance):
    results = []
    for hf in (random_hf(family), random_hf(family).to("cuda", dtype)):
        model = circuits.load_model(hf, words)
        found = [random_circuit(model.graph)]
        patched = [patching.patch(model, pairs, found, ablation=kind) for kind in ("corrupted", "mean")]
        results.append(
            [circuits.attribute(model, pairs).values, *patched, edge_effects(model, pairs, np.arange(12))]
        )
    for cpu, cuda in zip(*results, strict=True):
        assert np.linalg.norm(cpu - cuda) <= tolerance * np.linalg.norm(cpu)
