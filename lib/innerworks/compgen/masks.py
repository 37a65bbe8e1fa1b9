"""Subnetwork probing (Cao et al. 2021): a hard-concrete gate on each weight of a frozen model.

The gates' logits, theta, are a tensor for each attention projection and feed-forward matrix.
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
from innerworks.pipeline import workers
from innerworks.pipeline.resume import Checkpoint
from innerworks.pipeline.tensors import load_tensors, save_tensors

BETA, GAMMA, ZETA = 2 / 3, -0.1, 1.1
"""The gates' temperature, and the interval to which they are stretched before clipping."""

Theta = Mapping[str, Tensor]


def hard_concrete(theta: Tensor, uniform: Tensor) -> Tensor:
    """Z = min(1, max(0, sigmoid((logit(U) + theta) / beta) (zeta - gamma) + gamma))."""
    s = uniform.logit().add_(theta).div_(BETA).sigmoid_()
    return torch.nn.functional.hardtanh((s * (ZETA - GAMMA)).add_(GAMMA), 0.0, 1.0)


def expected_l0(theta: Theta) -> Tensor:
    """The probability that a gate is not 0: the mean in each matrix, then over matrices."""
    shift = BETA * math.log(-GAMMA / ZETA)
    return torch.stack([(logits - shift).sigmoid_().mean() for logits in theta.values()]).mean()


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


def mask_training(
    model: Transformer,
    sentences: Sentences,
    schedule: Schedule,
    seed: int,
    penalty: float,
    initial_theta: float,
) -> tuple[Optimiser, Objective]:
    """What `train_mask` minimises and how. All workers draw the same gates, once a batch."""
    frozen = {name: tensor.detach() for name, tensor in model.named_parameters()}
    weights = gated_weights(model)
    theta = {name: torch.full_like(w, initial_theta, requires_grad=True) for name, w in weights.items()}
    tokens = sentences.tokens_per_batch(schedule.batch_size)

    def objective(batch: Batch, step: int) -> Tensor:
        gated = sampled_weights(weights, theta, Noise(model.device, seed, step))
        noise = Noise(model.device, seed, step, workers.rank(), dropout=schedule.dropout)
        logits = functional_call(
            model, frozen | gated, (batch.source, batch.prefix, noise), tie_weights=False
        )
        loss = token_loss(logits, batch, tokens)
        # The workers' losses are summed, so only one of them adds the penalty.
        return loss + penalty * expected_l0(theta) if workers.is_leader() else loss

    return Optimiser(theta, theta, schedule), objective


def train_mask(
    model: Transformer,
    pairs: Sequence[Pair],
    schedule: Schedule,
    *,
    penalty: float = 1.0,
    initial_theta: float = math.log(5),
    seed: int = 0,
    checkpoint: Checkpoint | None = None,
    label: str = messages.MASK,
) -> dict[str, Tensor]:
    """Minimise the loss on `pairs` plus `penalty` times `expected_l0`. The model is left as it was."""
    sentences = Sentences(model, pairs)
    optimiser, objective = mask_training(model, sentences, schedule, seed, penalty, initial_theta)
    for _ in optimiser.run(objective, sentences, seed, checkpoint or Checkpoint(), label):
        pass
    return {name: logits.detach() for name, logits in optimiser.tensors.items()}


def save_mask(path: str | Path, theta: Theta) -> None:
    """Write the gates' logits to a safetensors file."""
    save_tensors(path, "compgen-mask", theta)


def load_mask(path: str | Path, device: torch.device | str = "cpu") -> dict[str, Tensor]:
    """Read what `save_mask` wrote, for `subnetwork`."""
    return {name: logits.to(device) for name, logits in load_tensors(path, "compgen-mask")[0].items()}
