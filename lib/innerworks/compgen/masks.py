"""Subnetwork probing (Cao et al. 2021): a hard-concrete gate on each weight of a frozen model.

The gates' logits, theta, are a tensor for each attention projection and feed-forward matrix. While they learn
they lie end to end in one tensor, so that a step draws and updates all gates with a handful of kernels.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.func import functional_call

from innerworks.compgen import messages
from innerworks.compgen.seq2seq.batches import Batch, Pair, Sentences
from innerworks.compgen.seq2seq.model import Transformer
from innerworks.compgen.seq2seq.noise import Noise
from innerworks.compgen.seq2seq.optimise import Objective, Optimiser, Schedule, token_loss
from innerworks.compgen.seq2seq.training import own_checkpoint, training_sentences
from innerworks.pipeline.resume import Checkpoint
from innerworks.pipeline.tensors import load_tensors, save_tensors

BETA, GAMMA, ZETA = 2 / 3, -0.1, 1.1
"""The gates' temperature, and the interval to which they are stretched before clipping."""
COPIES = 8
"""Tensors of the weights' size in a step: weights twice, shares, theta, its gradient, two moments, gates."""

Theta = Mapping[str, Tensor]


def hard_concrete(theta: Tensor, uniform: Tensor) -> Tensor:
    """Z = min(1, max(0, sigmoid((logit(U) + theta) / beta) (zeta - gamma) + gamma))."""
    s = uniform.logit().add_(theta).div_(BETA).sigmoid_()
    return torch.nn.functional.hardtanh((s * (ZETA - GAMMA)).add_(GAMMA), 0.0, 1.0)


def expected_l0(theta: Tensor, shares: Tensor) -> Tensor:
    """The probability that a gate is not 0, as a mean in which each gate has its share."""
    return ((theta - BETA * math.log(-GAMMA / ZETA)).sigmoid_() * shares).sum()


def joined(matrices: Mapping[str, Tensor]) -> Tensor:
    """All matrices end to end in one tensor."""
    return torch.cat([matrix.flatten() for matrix in matrices.values()])


def parted(flat: Tensor, like: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Undo `joined(like)`, as views."""
    parts = flat.split([matrix.numel() for matrix in like.values()])
    return {name: part.view(matrix.shape) for (name, matrix), part in zip(like.items(), parts, strict=True)}


def equal_matrices(matrices: Mapping[str, Tensor]) -> Tensor:
    """The shares for `expected_l0` that give the mean in each matrix, then over matrices."""
    return joined({name: torch.full_like(m, 1 / m.numel() / len(matrices)) for name, m in matrices.items()})


def gated_weights(model: Transformer) -> dict[str, Tensor]:
    """The matrices that get gates, by name: all but the embeddings and the output layer. Not copies."""
    return {
        f"{name}.weight": module.weight.detach()
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear) and module is not model.output
    }


def sampled_weights(weights: Mapping[str, Tensor], theta: Theta, noise: Noise) -> dict[str, Tensor]:
    """The weights times one draw of their gates."""
    return {name: w * hard_concrete(theta[name], noise.uniform(w.shape)) for name, w in weights.items()}


def subnetwork(model: Transformer, theta: Theta) -> Transformer:
    """A copy of the model in which a weight stays if its theta is above 0."""
    if {name: t.shape for name, t in theta.items()} != {n: w.shape for n, w in gated_weights(model).items()}:
        raise messages.mask_of_another_model()
    masked = copy.deepcopy(model)
    for name, weight in gated_weights(masked).items():
        weight.mul_(theta[name] > 0)
    return masked


def with_random_layers(model: Transformer, seed: int) -> Transformer:
    """A control: the trained embeddings and output layer around layers that never learned anything."""
    # Seeds lie below 2^31, so these layers are not where any base model started.
    fresh = Transformer(model.shape, model.source_words, model.target_words, seed + 2**31).to(model.device)
    for name in ("source_embedding", "target_embedding", "output"):
        fresh.get_submodule(name).load_state_dict(model.get_submodule(name).state_dict())
    return fresh


class _Gated(nn.Module):
    """A frozen model whose loss is a function of theta."""

    def __init__(self, model: Transformer, tokens_per_batch: float, penalty: float) -> None:
        super().__init__()
        self.model, self.matrices = model, gated_weights(model)
        self.frozen = {name: t.detach() for name, t in model.named_parameters() if name not in self.matrices}
        # As buffers, a CUDA graph reads these in place and does not copy them for every step.
        self.weights = nn.Buffer(joined(self.matrices))
        self.shares = nn.Buffer(penalty * equal_matrices(self.matrices))
        self.tokens = nn.Buffer(torch.tensor(tokens_per_batch, device=model.device))

    def loss(
        self,
        theta: Tensor,
        source: Tensor,
        target: Tensor,
        gates: Noise | Tensor,
        noise: Noise,
        penalised: bool,
    ) -> Tensor:
        """Under one draw of the gates, given as its stream or as its uniform numbers."""
        uniform = gates.uniform(theta.shape) if isinstance(gates, Noise) else gates
        weights = self.frozen | parted(self.weights * hard_concrete(theta, uniform), self.matrices)
        logits = functional_call(self.model, weights, (source, target[:, :-1], noise), tie_weights=False)
        loss = token_loss(logits, target[:, 1:], self.tokens)
        return loss + expected_l0(theta, self.shares) if penalised else loss


def mask_training(
    model: Transformer,
    sentences: Sentences,
    schedule: Schedule,
    seed: int,
    penalty: float,
    initial_theta: float,
    *,
    compile: bool = False,
) -> tuple[Optimiser, Objective]:
    """What `train_mask` minimises and how. All parts of a batch get the same draw of the gates."""
    gated = _Gated(model, sentences.tokens_per_batch(schedule.batch_size), penalty)
    theta = torch.full_like(gated.weights, initial_theta, requires_grad=True)
    optimiser = Optimiser({"theta": theta}, ["theta"], schedule, compile=compile)
    loss = optimiser.prepared(_Gated.loss)

    def objective(batch: Batch, step: int, part: int) -> Tensor:
        # A graph draws its gates itself. Eager streams on CUDA share one generator, so these draw at once.
        stream = optimiser.noise(seed, step)
        gates = stream if compile else stream.uniform(theta.shape)
        # The parts' losses are summed, so only one of them adds the penalty.
        return loss(
            gated, theta, batch.source, batch.target, gates, optimiser.noise(seed, step, part), part == 0
        )

    return optimiser, objective


def train_mask(
    model: Transformer,
    pairs: Sequence[Pair],
    schedule: Schedule,
    *,
    penalty: float = 1.0,
    initial_theta: float = math.log(5),
    seed: int = 0,
    checkpoint: Checkpoint | str | Path | None = None,
    label: str = messages.MASK,
    compile: bool = False,
) -> dict[str, Tensor]:
    """Minimise the loss on `pairs` plus `penalty` times `expected_l0`. The model is left as it was.

    Args:
        checkpoint: A folder for unfinished work, which only the same call on the same weights takes up.
        compile: Whether steps go through `torch.compile`. Their gates and dropout are then another draw.
    """
    sentences = training_sentences(model, pairs, schedule, COPIES)
    optimiser, objective = mask_training(
        model, sentences, schedule, seed, penalty, initial_theta, compile=compile
    )
    kept = own_checkpoint(
        checkpoint, model, sentences, "mask", seed, penalty, initial_theta, optimiser.facts()
    )
    for _ in optimiser.run(objective, sentences, seed, kept, label):
        pass
    theta = parted(optimiser.tensors["theta"].detach(), gated_weights(model))
    return {name: logits.clone() for name, logits in theta.items()}


def save_mask(path: str | Path, theta: Theta) -> None:
    """Write the gates' logits to a safetensors file."""
    save_tensors(path, "compgen-mask", theta)


def load_mask(path: str | Path, device: torch.device | str = "cpu") -> dict[str, Tensor]:
    """Read what `save_mask` wrote, for `subnetwork`."""
    return {name: logits.to(device) for name, logits in load_tensors(path, "compgen-mask")[0].items()}
