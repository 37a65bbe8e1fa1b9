"""The methods need nothing but `backends.base`: a backend made of plain hooks gives their results."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch

from innerworks import circuits
from innerworks.circuits.backends.base import Batch, Model
from innerworks.circuits.graph import Graph
from innerworks.circuits.methods.patching import edge_effects, patch
from tests.circuits.by_edges import ByEdges


@dataclass(frozen=True, repr=False, kw_only=True)
class HookedModel(Model):
    """Its states are the logits themselves."""

    hooks: ByEdges
    backend, device, graph = "test", torch.device("cpu"), Graph(3, 4, 32)

    def reread(self):
        return self

    def logits(self, states):
        return states

    def batch_maker(self, shared):
        return lambda pairs, metric: HookedBatch(self, pairs, metric)

    def batch_bytes(self, pairs, shared, work):
        return 1

    def attention_patterns(self, tokens, heads):
        raise NotImplementedError


class HookedBatch(Batch):
    def run(self, ablated=None, base=lambda pair: None):
        hooks = self.model.hooks
        return torch.stack([hooks.logits(hooks.embed(p.clean), ablated, base(p)) for p in self.pairs])

    def corrupted(self, pair):
        return self.model.hooks.sources(pair.corrupted)

    def clean_run(self):
        return self.run()

    def token_scores(self, scorer, edges):
        def metric(logits, pair):
            return HookedBatch(self.model, [pair], self.metric).measure(logits[None]).sum()

        with torch.enable_grad():
            return [self.model.hooks.scores(p, scorer.points, metric)[edges, p.start :].T for p in self.pairs]

    def edge_scores(self, scorer, fold_of, folds):
        each = torch.stack([x.sum(0) for x in self.token_scores(scorer, slice(None))])
        return torch.zeros(folds, each.shape[1]).index_add_(0, torch.tensor(fold_of), each), self.run()

    def source_outputs(self):
        def joined(tokens):
            return torch.cat([self.model.hooks.sources(tokens)[s][0] for s in self.model.graph.sources], 1)

        return [(joined(p.clean) + joined(p.corrupted))[p.start :] / 2 for p in self.pairs]

    def patched_runs(self, circuits, means):
        def mean(pair):
            outputs, own = self.corrupted(pair), means[: len(pair.clean) - pair.start].flip(0).split(32, 1)
            return {
                name: torch.cat([outputs[name][:, : pair.start], x[None]], 1)
                for name, x in zip(self.model.graph.sources, own, strict=True)
            }

        for mask in [np.zeros(self.model.graph.edges, dtype=bool), *(circuit.mask for circuit in circuits)]:
            yield self.run(torch.tensor(~mask).float(), self.corrupted if means is None else mean)

    def runs_without(self, edges):
        for edge in edges:
            yield self.run(), self.run(torch.eye(self.model.graph.edges)[edge], self.corrupted)

    def weighted_gradient(self, weights, loss):
        with torch.enable_grad():
            weights = weights.clone().requires_grad_()
            return torch.autograd.grad(loss(self.run((1 - weights).unbind(), self.corrupted)), weights)[0]


def some_edges(model):
    return circuits.Circuit(model.graph, np.random.default_rng(0).random(model.graph.edges) < 0.5)


def by_number(model):
    return circuits.Scores(model.graph, np.arange(model.graph.edges, dtype=np.float32)[None], (1,))


METHODS = {
    "attribute": lambda m, p: circuits.attribute(m, p, 2, folds=2, metric="prob_diff").sums,
    "by_position": lambda m, p: circuits.by_position(m, p, some_edges(m), method="eap").score,
    "patch": lambda m, p: patch(m, p, [some_edges(m)]),
    "mean ablation": lambda m, p: patch(m, p, [some_edges(m)], ablation="mean"),
    "exact": lambda m, p: edge_effects(m, p, np.arange(0, m.graph.edges, 60)),
    "learn": lambda m, p: circuits.learn(m, p, steps=2, batch_size=2, start=by_number(m)).values,
    "preview": lambda m, p: circuits.preview(m, p).probability,
}


@pytest.mark.parametrize("method", METHODS)
def test_a_hooked_backend_gives_the_native_ones_results(random_hf, words, pairs, method):
    native = circuits.load_model(random_hf("gpt2"), words)
    shared = {key: getattr(native, key) for key in ("name", "hf", "tokenizer", "dtype", "first_token")}
    hooked = HookedModel(**shared, hooks=ByEdges(native))
    assert (native.backend, native.graph) == ("native", hooked.graph)
    expected = METHODS[method](native, pairs[:3])
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(METHODS[method](hooked, pairs[:3]), expected, rtol=1e-3, atol=1e-4)
