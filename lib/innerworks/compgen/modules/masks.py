"""Subnetwork probing on any model: the study's gates and training loop, with the user's loss and examples."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from innerworks.compgen.masks import Gated, gate_training, learned_theta
from innerworks.compgen.messages import MASK
from innerworks.compgen.modules import messages
from innerworks.compgen.modules.mode import evaluating
from innerworks.compgen.modules.names import Names, find_weights
from innerworks.compgen.seq2seq.optimise import Schedule
from innerworks.core import workers
from innerworks.core.fingerprint import fingerprint
from innerworks.core.resume import Checkpoint


@dataclass(frozen=True)
class _Rows:
    """A worker's examples in a batch, and their share of that batch."""

    examples: list[Any]
    share: float = 1.0

    def pieces(self, size: int) -> list[_Rows]:
        return [self] if self.examples else []


class _Examples:
    """Examples of any kind, in batches that depend on the seed and the step alone."""

    def __init__(self, examples: Sequence[Any]) -> None:
        self.examples = examples

    def __len__(self) -> int:
        return len(self.examples)

    def in_order(self, size: int) -> Iterator[_Rows]:
        for at in range(0, len(self), size):
            yield _Rows([self.examples[row] for row in range(len(self))[at : at + size]])

    def shuffled(self, size: int, seed: int, start: int, rank: int, workers: int) -> Iterator[_Rows]:
        first, skip = divmod(start, math.ceil(len(self) / size))
        for epoch in count(first):
            order = np.random.default_rng([seed, epoch]).permutation(len(self)).tolist()
            for at in range(skip * size if epoch == first else 0, len(self), size):
                batch = order[at : at + size]
                mine = [self.examples[row] for row in batch[rank::workers]]
                yield _Rows(mine, len(mine) / len(batch))


def fit_mask(
    model: nn.Module,
    sites: Names,
    loss: Callable[[Any, list[Any]], Tensor],
    examples: Sequence[Any],
    schedule: Schedule,
    *,
    penalty: float = 1.0,
    initial_theta: float = math.log(5),
    seed: int = 0,
    checkpoint: Checkpoint | str | Path | None = None,
) -> dict[str, Tensor]:
    """Learn a gate for each weight at `sites`, and return their logits. The model is left as it was.

    Args:
        sites: Names of parameters, or of modules for all matrices in them. `*` matches between two dots.
        loss: From the model and a list of examples, their mean loss. It runs in evaluation mode.
        penalty: The factor of the mean probability of an open gate, which is added to the loss.
        checkpoint: A folder for unfinished work. Only a call with the same weights and settings, and the same
            loss on every batch, takes it up. Finding that out costs a forward pass over the examples.
    """
    weights, lessons = find_weights(model, sites), _Examples(examples)
    _check_settings(weights, lessons, schedule)

    def task(model: nn.Module, rows: _Rows) -> Tensor:
        value = loss(model, rows.examples)
        if not (isinstance(value, Tensor) and value.numel() == 1):
            raise messages.loss_is_no_number(value)
        return rows.share * value.float().reshape(())

    with evaluating(model), torch.enable_grad():
        gated = Gated(model, weights, task, penalty)
        _check_reached(gated, lessons.in_order(schedule.batch_size))
        optimiser, objective = gate_training(gated, lambda rows, _: (rows,), schedule, seed, initial_theta)
        kept = Checkpoint.of(checkpoint)
        if kept.path is not None:
            work = _fingerprint(gated, lessons.in_order(schedule.batch_size))
            kept = kept.keyed(work, list(weights), seed, penalty, initial_theta, optimiser.facts())
        for _ in optimiser.run(objective, lessons, seed, kept, MASK):
            pass
    return learned_theta(optimiser, weights)


def _check_settings(weights: dict[str, nn.Parameter], lessons: _Examples, schedule: Schedule) -> None:
    if not len(lessons):
        raise messages.no_examples()
    if schedule.dropout:
        raise messages.dropout_of_another_model()
    device = next(iter(weights.values())).device
    for name, weight in weights.items():
        if not weight.is_floating_point() or weight.device != device:
            raise messages.cannot_gate(name, str(weight.dtype), str(weight.device), str(device))


def _check_reached(gated: Gated, batches: Iterator[_Rows]) -> None:
    """Refuse weights that no example's loss depends on, since the penalty alone would close their gates.

    One batch usually reaches them all. A model that routes its inputs may need more.
    """
    unseen = list(gated.matrices)
    for rows in batches:
        matrices = {name: matrix.detach().requires_grad_() for name, matrix in gated.matrices.items()}
        # Activation checkpointing works through these hooks. It would run layers again without their gates.
        with torch.autograd.graph.disable_saved_tensors_hooks(messages.NO_RECOMPUTING):
            value = gated.loss_with(matrices, rows)
        if not value.isfinite():
            raise messages.loss_is_not_finite(value.item())
        if value.requires_grad:
            slopes = torch.autograd.grad(value, [matrices[name] for name in unseen], allow_unused=True)
            unseen = [name for name, slope in zip(unseen, slopes, strict=True) if slope is None]
        if not unseen:
            return
    raise messages.weights_not_reached(unseen)


@torch.no_grad()
def _fingerprint(gated: Gated, batches: Iterator[_Rows]) -> str:
    """Tells pieces of work apart. A function and its examples cannot be hashed, but their losses can."""
    state = dict(gated.model.named_parameters()) | dict(gated.model.named_buffers())
    losses = torch.stack([gated(rows) for rows in batches])
    return workers.gather(fingerprint(state | {"": losses}))[0]  # workers may round differently
