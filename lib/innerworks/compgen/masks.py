"""Subnetwork probing (Cao et al. 2021): a hard-concrete gate on each weight of a frozen model.

The gates' logits, theta, are a tensor for each gated matrix: in our Transformer, the attention projections
and feed-forward matrices. While they learn they lie end to end in one tensor, so that a step draws and
updates all gates with a handful of kernels. `modules/masks.py` puts the same gates on a user's model.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.func import functional_call

from innerworks.compgen import messages
from innerworks.compgen.seq2seq.batches import Batch, Pair, Sentences
from innerworks.compgen.seq2seq.model import Transformer
from innerworks.compgen.seq2seq.noise import Noise
from innerworks.compgen.seq2seq.optimise import Objective, Optimiser, Schedule
from innerworks.compgen.seq2seq.training import batch_loss, own_checkpoint, training_sentences
from innerworks.core.resume import Checkpoint
from innerworks.core.tensors import load_tensors, save_tensors

BETA, GAMMA, ZETA = 2 / 3, -0.1, 1.1
"""The gates' temperature, and the interval to which they are stretched before clipping."""
COPIES = 8
"""Tensors of the weights' size in a step: weights twice, shares, theta, its gradient, two moments, gates."""

Theta = Mapping[str, Tensor]
Model = TypeVar("Model", bound=nn.Module)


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
    return joined(
        {
            name: torch.full_like(matrix, 1 / matrix.numel() / len(matrices), dtype=torch.float32)
            for name, matrix in matrices.items()
        }
    )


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


def apply_mask(model: Model, theta: Theta) -> Model:
    """A copy of any model, in which a gated weight stays if its theta is above 0. Tied weights stay tied."""
    shapes = {name: weight.shape for name, weight in model.named_parameters(remove_duplicate=False)}
    for name, logits in theta.items():
        if shapes.get(name) != logits.shape:
            raise messages.gates_do_not_fit(name, logits.shape, shapes.get(name))
    masked = copy.deepcopy(model)
    for name, logits in theta.items():
        weight = masked.get_parameter(name).detach()
        weight.mul_((logits > 0).to(weight.device))
    return masked


def subnetwork(model: Transformer, theta: Theta) -> Transformer:
    """`apply_mask` for a mask of `train_mask`, which must cover all of the model's `gated_weights`."""
    if {name: t.shape for name, t in theta.items()} != {n: w.shape for n, w in gated_weights(model).items()}:
        raise messages.mask_of_another_model()
    return apply_mask(model, theta)


def with_random_layers(model: Transformer, seed: int) -> Transformer:
    """A control: the trained embeddings and output layer around layers that never learned anything."""
    # Seeds lie below 2^31, so these layers are not where any base model started.
    fresh = Transformer(model.shape, model.source_words, model.target_words, seed + 2**31).to(model.device)
    for name in ("source_embedding", "target_embedding", "output"):
        fresh.get_submodule(name).load_state_dict(model.get_submodule(name).state_dict())
    return fresh


class Gated(nn.Module):
    """Any frozen model, whose loss is a function of theta.

    `matrices` names the parameters that get gates, and `task(model, *inputs)` is the loss without a penalty.
    """

    def __init__(
        self, model: nn.Module, matrices: Collection[str], task: Callable[..., Tensor], penalty: float
    ) -> None:
        super().__init__()
        self.model, self.task = model, task
        self.matrices = {name: model.get_parameter(name).detach() for name in matrices}
        # A tied weight stands in several places, and all of them get the same gates.
        names = {model.get_parameter(name): name for name in matrices}
        places = {
            place: weight
            for prefix, module in model.named_modules(prefix="model")
            for place, weight in module.named_parameters(prefix, recurse=False, remove_duplicate=False)
        }
        self.places = {place: names[weight] for place, weight in places.items() if weight in names}
        self.frozen = {place: weight.detach() for place, weight in places.items() if weight not in names}
        # As buffers, a CUDA graph reads these in place and does not copy them for every step.
        self.weights = nn.Buffer(joined(self.matrices))
        self.shares = nn.Buffer(penalty * equal_matrices(self.matrices))

    def forward(self, *inputs: Any) -> Tensor:
        """The task's loss. It is a module's call so that `functional_call` can swap weights around it."""
        return self.task(self.model, *inputs)

    def loss_with(self, matrices: Mapping[str, Tensor], *inputs: Any) -> Tensor:
        """The task's loss with these tensors, cast to the model's number type, for the gated weights."""
        cast = {name: matrices[name].to(own.dtype) for name, own in self.matrices.items()}
        weights = self.frozen | {place: cast[name] for place, name in self.places.items()}
        return functional_call(self, weights, inputs, tie_weights=False)

    def loss(self, theta: Tensor, gates: Noise | Tensor, penalised: bool, *inputs: Any) -> Tensor:
        """Under one draw of the gates, given as its stream or as its uniform numbers."""
        uniform = gates.uniform(theta.shape) if isinstance(gates, Noise) else gates
        loss = self.loss_with(parted(self.weights * hard_concrete(theta, uniform), self.matrices), *inputs)
        return loss + expected_l0(theta, self.shares) if penalised else loss


def gate_training(
    gated: Gated,
    inputs: Callable[[Any, Noise], tuple[Any, ...]],
    schedule: Schedule,
    seed: int,
    initial_theta: float,
    *,
    compile: bool = False,
) -> tuple[Optimiser, Objective]:
    """What a mask on any model minimises and how. All parts of a batch get the same draw of the gates.

    `inputs` turns a part of a batch, and its dropout, into the inputs of the task.
    """
    # Theta is float32 whatever the weights are: in bfloat16 a small step would be rounded away.
    theta = torch.full_like(gated.weights, initial_theta, dtype=torch.float32, requires_grad=True)
    optimiser = Optimiser({"theta": theta}, ["theta"], schedule, compile=compile)
    loss = optimiser.prepared(Gated.loss)

    def objective(batch: Any, step: int, part: int) -> Tensor:
        # A graph draws its gates itself. Eager streams on CUDA share one generator, so these draw at once.
        stream = optimiser.noise(seed, step)
        gates = stream if compile else stream.uniform(theta.shape)
        # The parts' losses are summed, so only one of them adds the penalty.
        return loss(gated, theta, gates, part == 0, *inputs(batch, optimiser.noise(seed, step, part)))

    return optimiser, objective


def learned_theta(optimiser: Optimiser, matrices: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A copy of the logits that an optimiser of `gate_training` has reached, for each matrix."""
    theta = parted(optimiser.tensors["theta"].detach(), matrices)
    return {name: logits.clone() for name, logits in theta.items()}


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
    """What `train_mask` minimises and how: `gate_training` with our Transformer's matrices and loss."""
    gated = Gated(model, gated_weights(model), batch_loss, penalty)
    tokens = torch.tensor(sentences.tokens_per_batch(schedule.batch_size), device=model.device)

    def inputs(batch: Batch, noise: Noise) -> tuple[Any, ...]:
        return batch.source, batch.target, noise, tokens

    return gate_training(gated, inputs, schedule, seed, initial_theta, compile=compile)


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
    return learned_theta(optimiser, gated_weights(model))


def save_mask(path: str | Path, theta: Theta) -> None:
    """Write the gates' logits to a safetensors file."""
    save_tensors(path, "compgen-mask", theta)


def load_mask(path: str | Path, device: torch.device | str = "cpu") -> dict[str, Tensor]:
    """Read what `save_mask` wrote, for `subnetwork` or `apply_mask`."""
    return {name: logits.to(device) for name, logits in load_tensors(path, "compgen-mask")[0].items()}
