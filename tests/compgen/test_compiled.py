"""Compiled steps against eager ones. The graphs are traced whole and then run by PyTorch's own operators."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch._dynamo.backends.common import aot_autograd

from innerworks.compgen.seq2seq.batches import Batch, Sentences, in_bucket
from innerworks.compgen.seq2seq.masks import train_mask
from innerworks.compgen.seq2seq.model import Architecture
from innerworks.compgen.seq2seq.training import new_model, token_loss, train
from innerworks.core.errors import InputError
from innerworks.core.resume import Checkpoint
from innerworks.probing import optimise
from innerworks.probing.noise import HashedNoise
from innerworks.probing.optimise import Schedule

CPU = torch.device("cpu")
SCHEDULE = Schedule(
    epochs=2,
    batch_size=8,
    learning_rate=1e-2,
    warmup_epochs=1,
    clip=0.5,
    dropout=0.1,
    weight_decay=0.1,
    precision="float32",
)


class Dying(Checkpoint):
    """Saves after every step, and dies after the third."""

    def child(self, name):
        return Dying(self.path / name, every=0)

    def save(self, tensors, meta):
        super().save(tensors, meta)
        if meta["done"] == 3:
            raise KeyboardInterrupt


@pytest.fixture
def graphs(monkeypatch):
    """Each graph that gets compiled."""
    found = []

    def keep(graph, inputs):
        found.append(graph)
        return torch._functorch.aot_autograd.make_boxed_func(graph)

    torch.compiler.reset()
    monkeypatch.setattr(optimise, "BACKEND", aot_autograd(fw_compiler=keep))
    return found


@pytest.mark.slow
@pytest.mark.parametrize("masks", [False, True])
def test_compiled_steps_equal_eager_ones_resume_exactly_and_share_their_graphs(
    masks, reversals, graphs, monkeypatch, tmp_path
):
    start = new_model(reversals, Architecture(1, 2, 8, 8))

    def fit(pairs=reversals[:20], **options):
        model = copy.deepcopy(start)
        found = (train_mask if masks else train)(model, pairs, SCHEDULE, **options)
        return found if masks else {n: t for n, t in model.state_dict().items() if "key.bias" not in n}

    unbroken = fit(compile=True)
    with pytest.raises(KeyboardInterrupt):
        fit(compile=True, checkpoint=Dying(tmp_path))
    torch.testing.assert_close(fit(compile=True, checkpoint=tmp_path), unbroken, atol=0, rtol=0)
    fit(reversals[20:33], compile=True, seed=1)
    assert len(graphs) == 3  # the forward pass, the backward pass and the update
    operators = {node.target for graph in graphs for node in graph.graph.nodes if node.op == "call_function"}
    assert not [op for op in operators if torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())]

    # With the same random numbers on the same shapes, the eager step must give the same.
    eager_pieces = Batch.pieces
    monkeypatch.setattr(optimise, "Noise", HashedNoise)
    monkeypatch.setattr(Batch, "pieces", lambda batch, size, _: [in_bucket(*eager_pieces(batch, size), size)])
    torch.testing.assert_close(fit(), unbroken, atol=1e-4, rtol=0)


def test_a_failing_compiler_is_named(reversals, monkeypatch):
    def broken(graph, inputs):
        raise RuntimeError("no compiler")

    monkeypatch.setattr(optimise, "BACKEND", broken)
    with pytest.raises(InputError, match="could not be compiled.*run.compile"):
        optimise.compiled(lambda x: x + 1, CPU)(torch.ones(2))


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(0, 40)), min_size=1, max_size=6))
def test_a_bucket_has_one_of_few_shapes_and_the_loss_of_its_batch(lengths):
    pairs = [(("a", "b")[source % 2 :] * source, ("c",) * target) for source, target in lengths]
    model = new_model(pairs, Architecture(1, 1, 4, 4))
    (batch,) = Sentences(model, pairs).by_length(6)
    padded = in_bucket(batch, 6)
    assert {padded.source.shape, padded.prefix.shape} <= {(6, length) for length in (16, 32, 64, 128)}
    with torch.no_grad():
        losses = [token_loss(model(b.source, b.prefix), b.expected, 1) for b in (batch, padded)]
    torch.testing.assert_close(*losses)


def test_hashed_noise_is_uniform_and_unrelated_between_places_turns_and_keys():
    first, shape = HashedNoise(CPU, 1, 2), torch.Size([100_000])
    draws = [first.uniform(shape), first.uniform(shape), HashedNoise(CPU, 1, 3).uniform(shape)]
    assert draws[0].equal(HashedNoise(CPU, 1, 2).uniform(shape))
    assert (draws[0].sort().values - torch.linspace(0, 1, len(draws[0]))).abs().max() < 0.006
    series = [*draws, *(draws[0].roll(by) for by in (1, 2, 64))]
    assert np.abs(np.corrcoef(series) - np.eye(len(series))).max() < 0.012
    dropped = HashedNoise(CPU, 0, dropout=0.1).dropout(torch.ones(shape))
    assert [(dropped == 0).float().mean(), dropped.mean()] == pytest.approx([0.1, 1], abs=0.004)
