"""The midpoint scorer, learned scores, and the metrics that see the whole vocabulary."""

import copy
from collections import deque

import numpy as np
import pytest
import torch
import transformers as tf
from hypothesis import given
from hypothesis import strategies as st

from innerworks import circuits
from innerworks.circuits.methods.batching import Batcher
from innerworks.circuits.methods.learning import soft_top, through_soft_top
from innerworks.circuits.methods.patching import patch
from innerworks.core.errors import InputError
from tests.circuits.by_edges import ByEdges


class SlowMidpoint:
    """The rules on Hugging Face's Qwen3, each by adding a surrogate that has the wanted gradient."""

    def __init__(self, reference):
        self.corrupted, self.recording = deque(), False
        tf.AttentionInterface.register("midpoint", self.attend)
        reference.hf.set_attn_implementation("midpoint")
        for module in reference.hf.modules():
            if "RMSNorm" in type(module).__name__:
                module.forward = lambda x, m=module: (
                    m.weight * x / (x.square().mean(-1, True) + m.variance_epsilon).sqrt().detach()
                )
            elif "MLP" in type(module).__name__:
                module.forward = lambda x, m=module: m.down_proj(
                    self.product(torch.mul, self.activation(m.gate_proj(x)), m.up_proj(x))
                )

    def other(self, x):
        if self.recording:
            self.corrupted.append(x)
        return self.corrupted.popleft() if torch.is_grad_enabled() else x

    def product(self, multiply, a, b):
        mean_a, mean_b = ((x.detach() + self.other(x)) / 2 for x in (a, b))
        surrogate = multiply(a, mean_b) + multiply(mean_a, b)
        return multiply(a, b).detach() + surrogate - surrogate.detach()

    def activation(self, x):
        silu, before = torch.nn.functional.silu, self.other(x).double()
        before = torch.where(before == x, before + 1e-6, before)
        slope = ((silu(x.double()) - silu(before)) / (x - before)).float().detach()
        return silu(x).detach() + slope * (x - x.detach())

    def attend(self, module, q, k, v, mask, scaling, **_):
        k, v = (x.repeat_interleave(module.num_key_value_groups, 1) for x in (k, v))
        scores = self.product(torch.matmul, q, k.mT) * scaling
        pattern = (scores + torch.full_like(scores, -torch.inf).triu(1)).softmax(-1)
        return self.product(torch.matmul, pattern, v).transpose(1, 2), None


def test_midpoint_scores_follow_their_rules(random_hf, words, pairs):
    model = circuits.load_model(random_hf("qwen3"), words)
    reference = ByEdges(model)
    rules, expected = SlowMidpoint(reference), 0
    for pair in model.align(pairs[:2]):
        rules.recording = True
        reference.sources(pair.corrupted)
        rules.recording = False
        expected += reference.scores(pair, (1.0,)).sum(1) / 2
    scores = circuits.attribute(model, pairs[:2], method="midpoint")
    np.testing.assert_allclose(reference.summed_over_groups(scores.values), expected, atol=3e-4)
    assert np.abs(scores.values - circuits.attribute(model, pairs[:2], method="eap").values).max() > 0.05


def test_midpoint_scores_add_up_to_the_change_where_only_products_and_activations_bend(any_model, pairs):
    """Here the queries are 0, so that softmax is constant, and every norm divides by its huge epsilon."""
    hf = copy.deepcopy(any_model.hf)
    hf.config.final_logit_softcapping = None
    for module in hf.modules():
        for name in {"eps", "variance_epsilon"} & set(vars(module)):
            setattr(module, name, 1e16)
            module.weight.data *= 4e7
    model = circuits.load_model(hf, any_model.tokenizer)
    for queries in (layer.qkv[0] for layer in model.layers):
        for tensor in filter(torch.is_tensor, (queries.weight, queries.bias)):
            tensor.zero_()
    clean, corrupted = patch(model, pairs, []).mean(axis=1)
    midpoint, plain = (
        circuits.attribute(model, pairs, method=m).nodes().score[0] for m in ("midpoint", "eap")
    )
    assert midpoint == pytest.approx(clean - corrupted, rel=2e-3)
    assert plain != pytest.approx(clean - corrupted, rel=2e-3)


@given(st.integers(0, 1000), st.floats(0.5, 45), st.floats(0.1, 5))
def test_soft_weights_sum_to_the_size_and_their_gradient_matches_finite_differences(seed, size, spread):
    scores, at_weights, direction = torch.randn(3, 50, generator=torch.Generator().manual_seed(seed)).double()
    weights = soft_top(scores := scores * spread, size)
    assert weights.sum().item() == pytest.approx(size, rel=1e-5)
    up, down = (soft_top(scores + step * direction, size) @ at_weights for step in (1e-2, -1e-2))
    slope = through_soft_top(weights, at_weights) @ direction
    assert slope.item() == pytest.approx((up - down).item() / 2e-2, abs=5e-3)


def test_learning_reaches_each_objective_better_than_attribution(llama, pairs):
    def metrics(scores, absolute=True):
        return patch(llama, pairs, [scores.top(share, absolute=absolute) for share in (0.1, 0.2, 0.4)])

    start = circuits.attribute(llama, pairs)
    match, most = (circuits.learn(llama, pairs, aim, steps=150) for aim in ("match", "maximise"))
    ours, theirs = (np.abs(values[2:] - values[0]).mean() for values in (metrics(match), metrics(start)))
    assert ours < 0.8 * theirs
    assert metrics(most)[2:].mean() > metrics(start, absolute=False)[2:].mean()
    assert (match.method, most.method, match.values.min(), most.values.min()) == ("match", "maximise", 0, 0)


def test_learning_does_not_depend_on_the_memory_at_hand(llama, pairs, monkeypatch):
    expected = circuits.learn(llama, pairs, "maximise", steps=3).values
    monkeypatch.setattr("innerworks.circuits.methods.learning.usable_memory", lambda device: 0)
    monkeypatch.setattr(Batcher, "plan", lambda self, work, among: [[index] for index in among])
    with torch.inference_mode():
        np.testing.assert_allclose(
            circuits.learn(llama, pairs, "maximise", steps=3).values, expected, atol=5e-3
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objective": "maximize"}, "'match' or 'maximise'"),
        ({"steps": 0}, "at least 1"),
        ({"rate": 0}, "above 0"),
    ],
)
def test_learning_refuses_bad_settings(llama, pairs, options, message):
    with pytest.raises(InputError, match=message):
        circuits.learn(llama, pairs, **options)


def test_kl_is_from_the_clean_run_and_higher_is_better(llama, pairs):
    reference, (pair,) = ByEdges(llama), llama.align(pairs[:1])
    clean = reference.logits(reference.embed(pair.clean)).detach().softmax(-1)

    def negative_kl(logits, pair):
        return -torch.nn.functional.kl_div(logits.log_softmax(-1), clean, reduction="sum")

    scores = circuits.attribute(llama, [pair], 2, metric="kl")
    expected = reference.scores(pair, (0, 0.5), negative_kl).sum(1)
    np.testing.assert_allclose(reference.summed_over_groups(scores.values), expected, atol=1e-4)
    circuit = circuits.Circuit(llama.graph, reference.tied(scores.top(0.5).mask))
    result = circuits.faithfulness(llama, [pair], circuit, metric="kl")
    patched = reference.patched(pair, torch.tensor(~circuit.mask), negative_kl).item()
    assert result.corrupted < 0 and (result.clean, result.patched) == pytest.approx((0, patched), abs=1e-4)


@pytest.mark.parametrize("method", ["eap", "midpoint"])
def test_kl_is_refused_where_its_gradient_is_zero(llama, pairs, method):
    with pytest.raises(InputError, match="on the clean run, where that of 'kl' is 0"):
        circuits.attribute(llama, pairs, method=method, metric="kl")


def scaled_difference(factor):
    return lambda logits, pairs: torch.stack(
        [factor * (row[p.correct[0]] - row[p.incorrect[0]]) for row, p in zip(logits, pairs, strict=True)]
    )


def test_a_function_is_a_metric_and_takes_up_no_other_functions_work(llama, pairs, tmp_path):
    expected = circuits.attribute(llama, pairs, 2).values
    for factor in (1, 3):
        scores = circuits.attribute(llama, pairs, 2, metric=scaled_difference(factor), checkpoint=tmp_path)
        np.testing.assert_allclose(scores.values, factor * expected, atol=1e-4)
    with pytest.raises(InputError, match="your metric <lambda>"):
        circuits.by_position(llama, pairs, scores.top(0.1))


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (lambda logits, pairs: logits.mean(), r"a number per pair, \(5,\), not one of shape \(\)"),
        (lambda logits, pairs: logits[:, 0].tolist(), "not list"),
        (lambda logits, pairs: logits.argmax(-1), "no gradient"),
    ],
)
def test_a_function_that_is_no_metric_is_refused(llama, pairs, metric, message):
    with pytest.raises(InputError, match=message):
        circuits.attribute(llama, pairs, metric=metric)
