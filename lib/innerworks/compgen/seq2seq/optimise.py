"""The loop that trains weights and masks alike: AdamW on bucketed batches, data-parallel and resumable.

A step depends only on the seed, its number and the state before it, so a resumed run equals an unbroken
one. The host waits for the device once in `REPORT_EVERY` steps, to see that the loss is finite.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim.adamw import adamw

from innerworks.compgen import messages
from innerworks.compgen.seq2seq import compiled
from innerworks.compgen.seq2seq.noise import HashedNoise, Noise
from innerworks.compgen.seq2seq.vocabulary import PAD
from innerworks.core import workers
from innerworks.core.devices import has_bfloat16
from innerworks.core.progress import progress
from innerworks.core.resume import Checkpoint

REPORT_EVERY = 50

Precision = Literal["auto", "float32", "bfloat16"]
Objective = Callable[[Any, int, int], Tensor]
"""Some rows of a batch, the step, and those rows' number among its parts -> their part of the loss.

A batch is in parts when workers share it, or when it holds a very long sentence. The parts' losses add up to
the whole, and there is always a part 0."""


class Rows(Protocol):
    """A worker's share of a batch, such as a `Batch` of sentences."""

    def pieces(self, size: int) -> Sequence[Any]:
        """What the objective is given, one at a time, if a worker's full share has `size` rows."""


class Lessons(Protocol):
    """What the loop learns from, such as `Sentences`."""

    def __len__(self) -> int: ...

    def shuffled(self, size: int, seed: int, start: int, rank: int, workers: int) -> Iterator[Rows]:
        """Epoch after epoch from batch number `start`; of each batch, the rows of worker `rank`."""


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
    embedding_boost: float = 1.0
    """Embeddings learn at this multiple of the rate. Small ones take long to grow at a wide model's rate."""

    def steps(self, sentences: int) -> int:
        """How many updates training on so many sentences takes; at least one."""
        return max(1, round(self.epochs * math.ceil(sentences / self.batch_size)))

    def rate(self, step: int, steps: int) -> float:
        """The learning rate at a step, counted from 0."""
        rising = (step + 1) / max(1.0, steps * self.warmup_epochs / self.epochs)
        falling = (steps - step) / max(1.0, steps * self.decay_share)
        return self.learning_rate * min(1.0, rising, falling)


def number_type(device: torch.device, precision: Precision) -> torch.dtype:
    """The type of the products. Weights and sums are float32. `auto` is bfloat16 only where that is fast."""
    if precision != "auto":
        return getattr(torch, precision)
    # On a CPU the products are oneDNN's, which may be absent, or held to older instructions than it finds.
    usable = device.type == "cuda" or (
        torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )
    return torch.bfloat16 if usable and has_bfloat16(device) else torch.float32


def token_loss(logits: Tensor, expected: Tensor, tokens_per_batch: Tensor) -> Tensor:
    """Cross-entropy per token of an average batch.

    Batches are bucketed by length, so dividing by this batch's own tokens would overweight short sentences.
    """
    flat = logits.flatten(0, 1).float()
    return F.cross_entropy(flat, expected.flatten(), ignore_index=PAD, reduction="sum") / tokens_per_batch


class Optimiser:
    """AdamW on named tensors, with weight decay on those in `decayed`, and the boost on `embeddings`.

    It calls AdamW as a function, since a `torch.optim` class spends seconds importing the compiler.
    """

    def __init__(
        self,
        tensors: dict[str, Tensor],
        decayed: Collection[str],
        schedule: Schedule,
        *,
        embeddings: Collection[str] = (),
        compile: bool = False,
    ) -> None:
        self.embeddings = set(embeddings)
        self.tensors, self.decayed, self.schedule, self.compile = tensors, set(decayed), schedule, compile
        self.device = next(iter(tensors.values())).device
        self.dtype = number_type(self.device, schedule.precision)
        self.rank, self.workers = workers.rank(), workers.count()
        self.state = {
            key: {name: t.new_zeros(() if key == "step" else t.shape) for name, t in tensors.items()}
            for key in ("step", "exp_avg", "exp_avg_sq")
        }
        self.losses: list[float] = []
        """The mean loss of each `REPORT_EVERY` steps so far."""
        self._update = self.prepared(Optimiser._adamw)
        if compile:  # a CUDA graph may write only to tensors that stay where they are
            for part in (tensors, *self.state.values()):
                for tensor in part.values():
                    torch._dynamo.mark_static_address(tensor, guard=False)

    def prepared(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of tensors, compiled if the steps are."""
        return compiled.whole(function, self.device) if self.compile else function

    def noise(self, *key: int) -> Noise:
        """The random numbers under this key, with the schedule's dropout."""
        return (HashedNoise if self.compile else Noise)(self.device, *key, dropout=self.schedule.dropout)

    def facts(self) -> list[Any]:
        """All that decides the updates, apart from the objective and the start."""
        return [asdict(self.schedule), self.device.type, str(self.dtype), self.workers, self.compile]

    def step(self, objective: Objective, batch: Rows, number: int, rate: float) -> Tensor:
        """One update from all workers' rows. Returns the loss, left on the device."""
        if self.compile:
            torch.compiler.cudagraph_mark_step_begin()
        found = self._loss_and_gradients(objective, batch, number)
        if self.workers > 1:  # the loss and all gradients travel as one message
            sums = workers.sum_across(torch.cat([part.flatten() for part in found]))
            found = [
                s.view_as(part) for s, part in zip(sums.split([p.numel() for p in found]), found, strict=True)
            ]
        gradients = [
            gradient.contiguous() for gradient in found[1:]
        ]  # the fused update reads memory in order
        with torch.no_grad():
            # A graph would keep a plain number as a constant.
            self._update(self, gradients, torch.full((), rate, device=self.device) if self.compile else rate)
        return found[0]

    def _loss_and_gradients(self, objective: Objective, batch: Rows, number: int) -> list[Tensor]:
        tensors, size = list(self.tensors.values()), math.ceil(self.schedule.batch_size / self.workers)
        kind = "cuda" if self.device.type == "cuda" else "cpu"
        sums: list[Tensor] = []
        for turn, piece in enumerate(batch.pieces(size)):
            rows = compiled.in_bucket(piece, size) if self.compile else piece
            with torch.autocast(kind, torch.bfloat16, self.dtype == torch.bfloat16):
                loss = objective(rows, number, turn * self.workers + self.rank)
            found = [loss.detach(), *torch.autograd.grad(loss, tensors)]
            sums = list(torch._foreach_add(sums, found)) if sums else found
        # A short batch can leave a worker without rows.
        return sums or [tensors[0].new_zeros(()), *map(torch.zeros_like, tensors)]

    def _adamw(self, gradients: list[Tensor], rate: float | Tensor) -> None:
        fused = self.device.type in ("cpu", "cuda", "meta") and not self.compile
        if self.schedule.clip is not None:
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
            gradients = list(
                torch._foreach_mul(gradients, (self.schedule.clip / (norm + 1e-6)).clamp(max=1.0))
            )
        by_name = dict(zip(self.tensors, gradients, strict=True))
        groups: dict[tuple[float, float], list[str]] = {}
        for name in self.tensors:
            decay = self.schedule.weight_decay if name in self.decayed else 0.0
            boost = self.schedule.embedding_boost if name in self.embeddings else 1.0
            groups.setdefault((decay, boost), []).append(name)
        for (decay, boost), names in groups.items():
            values, slopes, steps, means, squares = (
                [part[name] for name in names] for part in (self.tensors, by_name, *self.state.values())
            )
            settings: dict[str, Any] = {"beta1": 0.9, "beta2": self.schedule.beta2, "eps": 1e-8}
            settings |= {"foreach": False, "fused": fused, "capturable": self.compile}
            settings |= {"amsgrad": False, "maximize": False}
            adamw(values, slopes, means, squares, [], steps, lr=rate * boost, weight_decay=decay, **settings)

    def run(
        self, objective: Objective, sentences: Lessons, seed: int, checkpoint: Checkpoint, label: str
    ) -> Iterator[int]:
        """Train to the end of the schedule, yielding the number of steps done after each."""
        steps = self.schedule.steps(len(sentences))
        start, total = self._restore(checkpoint)
        batches = sentences.shuffled(self.schedule.batch_size, seed, start, self.rank, self.workers)
        for number in progress(range(start, steps), label, total=steps, initial=start):
            total += self.step(objective, next(batches), number, self.schedule.rate(number, steps))
            done = number + 1
            if done % REPORT_EVERY == 0 or done == steps:
                self._check(total, done, label)
                self.losses.append(total.item() / (number % REPORT_EVERY + 1))
                total.zero_()
            yield done
            if self.rank == 0 and checkpoint.due():
                self._check(total, done, label)
                checkpoint.save(self._kept() | {"total": total}, {"done": done, "losses": self.losses})

    def _check(self, total: Tensor, done: int, label: str) -> None:
        # A sum is finite only if all its terms are, so one read from the device checks every tensor.
        if not torch.stack([total, *(t.detach().sum() for t in self.tensors.values())]).isfinite().all():
            raise messages.diverged(label, done, self.schedule.learning_rate)

    def _kept(self) -> dict[str, Tensor]:
        parts = {"value": self.tensors, **self.state}
        return {f"{name}/{key}": tensor for key, part in parts.items() for name, tensor in part.items()}

    @torch.no_grad()
    def _restore(self, checkpoint: Checkpoint) -> tuple[int, Tensor]:
        saved = checkpoint.load()
        workers.gather(None)  # every worker must have read this state before the leader can replace it
        if saved is None:
            return 0, torch.zeros((), device=self.device)
        state, meta = saved
        for name, tensor in self._kept().items():
            tensor.copy_(state[name])
        self.losses = meta["losses"]
        return meta["done"], state["total"].to(self.device)
