"""The loop that trains weights and masks alike: AdamW on bucketed batches, data-parallel and resumable.

A step depends only on the seed, its number and the state before it, so a resumed run equals an unbroken
one. The host waits for the device once in `REPORT_EVERY` steps, to see that the loss is finite.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from innerworks.compgen import messages
from innerworks.compgen.seq2seq.batches import Batch, Sentences
from innerworks.compgen.seq2seq.vocabulary import PAD
from innerworks.pipeline import workers
from innerworks.pipeline.progress import progress
from innerworks.pipeline.resume import Checkpoint

REPORT_EVERY = 50

Precision = Literal["auto", "float32", "bfloat16"]
Objective = Callable[[Batch, int], Tensor]
"""A worker's rows of a batch, and the step -> its part of the loss. The parts add up to the whole."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Epochs may be fractions. The rate rises linearly, holds, and falls to 0 over the last `decay_share`."""

    epochs: float
    batch_size: int
    learning_rate: float
    warmup_epochs: float = 0.0
    decay_share: float = 0.0
    beta2: float = 0.999
    weight_decay: float = 0.0
    clip: float | None = None
    dropout: float = 0.0
    precision: Precision = "auto"

    def steps(self, sentences: int) -> int:
        """How many updates training on so many sentences takes; at least one."""
        return max(1, round(self.epochs * math.ceil(sentences / self.batch_size)))

    def rate(self, step: int, steps: int) -> float:
        """The learning rate at a step, counted from 0."""
        rising = (step + 1) / max(1.0, steps * self.warmup_epochs / self.epochs)
        falling = (steps - step) / max(1.0, steps * self.decay_share)
        return self.learning_rate * min(1.0, rising, falling)


def mixed_precision(device: torch.device, precision: Precision) -> torch.autocast:
    """Products in bfloat16, weights and sums in float32; `auto` does so where the hardware has bfloat16."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    enabled = precision == "bfloat16" or (precision == "auto" and native)
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, enabled)


def token_loss(logits: Tensor, batch: Batch, tokens_per_batch: float) -> Tensor:
    """Cross-entropy per token of an average batch.

    Batches are bucketed by length, so dividing by this batch's own tokens would overweight short sentences.
    """
    flat = logits.flatten(0, 1).float()
    return (
        F.cross_entropy(flat, batch.expected.flatten(), ignore_index=PAD, reduction="sum") / tokens_per_batch
    )


class Optimiser:
    """AdamW on named tensors, with weight decay on those in `decayed`."""

    def __init__(self, tensors: dict[str, Tensor], decayed: Collection[str], schedule: Schedule) -> None:
        self.tensors, self.schedule = tensors, schedule
        self.device = next(iter(tensors.values())).device
        groups = [
            {
                "params": [t for name, t in tensors.items() if (name in decayed) == decays],
                "weight_decay": decay,
            }
            for decays, decay in ((True, schedule.weight_decay), (False, 0.0))
        ]
        self.fused = self.device.type in ("cpu", "cuda")
        self.adam = torch.optim.AdamW(groups, betas=(0.9, schedule.beta2), fused=self.fused)
        self.losses: list[float] = []
        """The mean loss of each `REPORT_EVERY` steps so far."""

    def step(self, objective: Objective, batch: Batch, number: int, rate: float) -> Tensor:
        """One update from all workers' rows. Returns the loss, left on the device."""
        tensors = list(self.tensors.values())
        if len(batch.rows):
            with mixed_precision(self.device, self.schedule.precision):
                loss = objective(batch, number)
            found = [loss.detach(), *torch.autograd.grad(loss, tensors)]
        else:  # a short batch can leave a worker without rows
            found = [tensors[0].new_zeros(()), *map(torch.zeros_like, tensors)]
        if workers.count() > 1:  # the loss and all gradients travel as one message
            sums = workers.sum_across(torch.cat([part.flatten() for part in found]))
            found = [
                s.view_as(part) for s, part in zip(sums.split([p.numel() for p in found]), found, strict=True)
            ]
        for tensor, gradient in zip(tensors, found[1:], strict=True):
            tensor.grad = gradient.contiguous()  # the fused update reads memory in order
        if self.schedule.clip is not None:
            torch.nn.utils.clip_grad_norm_(tensors, self.schedule.clip, foreach=self.fused)
        for group in self.adam.param_groups:
            group["lr"] = rate
        self.adam.step()
        self.adam.zero_grad()
        return found[0]

    def run(
        self, objective: Objective, sentences: Sentences, seed: int, checkpoint: Checkpoint, label: str
    ) -> Iterator[int]:
        """Train to the end of the schedule, yielding the number of steps done after each."""
        steps = self.schedule.steps(len(sentences))
        start, total = self._restore(checkpoint)
        batches = sentences.shuffled(self.schedule.batch_size, seed, start, workers.rank(), workers.count())
        for number in progress(range(start, steps), label, total=steps, initial=start):
            total += self.step(objective, next(batches), number, self.schedule.rate(number, steps))
            done = number + 1
            if done % REPORT_EVERY == 0 or done == steps:
                self._check(total, done, label)
                self.losses.append(total.item() / (number % REPORT_EVERY + 1))
                total.zero_()
            yield done
            if workers.is_leader() and checkpoint.due():
                self._check(total, done, label)
                self._save(checkpoint, done, total)

    def _check(self, total: Tensor, done: int, label: str) -> None:
        # A sum is finite only if all its terms are, so one read from the device checks every tensor.
        if not torch.stack([total, *(t.detach().sum() for t in self.tensors.values())]).isfinite().all():
            raise messages.diverged(label, done, self.schedule.learning_rate)

    def _save(self, checkpoint: Checkpoint, done: int, total: Tensor) -> None:
        state = {"total": total}
        for name, tensor in self.tensors.items():
            state |= {
                f"{name}/{key}": value for key, value in {"value": tensor, **self.adam.state[tensor]}.items()
            }
        checkpoint.save(state, {"done": done, "losses": self.losses})

    @torch.no_grad()
    def _restore(self, checkpoint: Checkpoint) -> tuple[int, Tensor]:
        saved = checkpoint.load()
        workers.gather(None)  # every worker must have read this state before the leader can replace it
        if saved is None:
            return 0, torch.zeros((), device=self.device)
        state, meta = saved
        for name, tensor in self.tensors.items():
            tensor.copy_(state[f"{name}/value"])
            moments = ("step", "exp_avg", "exp_avg_sq")
            self.adam.state[tensor] = {key: state[f"{name}/{key}"].to(self.device) for key in moments}
        self.losses = meta["losses"]
        return meta["done"], state["total"].to(self.device)
