"""Work through a task's batches: resumably, shared among the workers, and in halves if memory runs out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from innerworks.circuits import messages
from innerworks.circuits.backends.base import Model
from innerworks.circuits.backends.native.batch import Batch, Batcher
from innerworks.circuits.backends.native.memory import Work, plan_batches
from innerworks.circuits.pairs import AlignedPair, Pair
from innerworks.core import workers
from innerworks.core.progress import progress
from innerworks.core.resume import Checkpoint

T = TypeVar("T")

Resumable = Checkpoint | str | Path | None
"""Where unfinished work is kept, if anywhere."""

Measure = Callable[[Batch, Sequence[int]], Iterable[Tensor]]
"""Yields, for each of the rows that it is asked for, the metric of every pair in the batch."""


def own_part(checkpoint: Resumable, batcher: Batcher, *work: object, shared: bool = False) -> Checkpoint:
    """The part of a checkpoint for this model, these pairs, this `work` on them, and this worker's share.

    Workers that all hold the same state have one `shared` part.
    """
    checkpoint, model = Checkpoint.of(checkpoint), batcher.model
    if checkpoint.path is None:
        return checkpoint
    pairs = [(p.clean, p.corrupted, p.correct, p.incorrect) for p in batcher.pairs]
    settings = model.identity.weights, model.dtype, model.hf.config.to_json_string()
    activations = [repr(layer.activation) for layer in model.layers]  # a user may have swapped one
    metric = batcher.metric
    code = getattr(metric.measure, "__qualname__", None)
    measured = metric.name, metric.fingerprint(model, batcher.pairs) if metric.fingerprint else code
    part = checkpoint.keyed(settings, activations, pairs, measured, work, workers.count())
    return part if shared else part.child(f"worker-{workers.rank()}")


def halving(work: Callable[[list[int]], T], batch: list[int]) -> Iterator[T]:
    """Yield `work(batch)`, or, if that runs out of memory, the results of its halves."""
    try:
        result = work(batch)
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
            raise
    else:
        yield result
        return
    # Outside the handler, whose traceback would keep the failed batch's tensors alive.
    if len(batch) == 1:
        raise messages.out_of_memory()
    messages.log_halving(len(batch))
    torch.cuda.empty_cache()
    for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
        yield from halving(work, half)


def sum_batches(
    work: Callable[[list[int]], Tensor],
    batches: Sequence[list[int]],
    shape: tuple[int, ...],
    checkpoint: Checkpoint,
    label: str,
) -> Tensor:
    """The sum of `work` over every worker's batches, on the CPU."""
    state, meta = checkpoint.load() or ({}, {})
    done = meta["done"] if meta.get("batches") == batches else 0  # a sum over other batches is of no use
    sums = state["sums"] if done else torch.zeros(shape)
    for number in progress(range(done, len(batches)), label, total=len(batches), initial=done):
        sums = sum(map(Tensor.cpu, halving(work, batches[number])), start=sums)
        if checkpoint.due() or number + 1 == len(batches):
            checkpoint.save({"sums": sums}, {"done": number + 1, "batches": batches})
    return workers.sum_across(sums)


@torch.no_grad()
def measure_rows(
    batcher: Batcher, batches: Sequence[list[int]], rows: int, measure: Measure, checkpoint: Checkpoint
) -> NDArray[np.float32]:
    """[rows, pairs] from all workers. Work is kept row by row, so little is lost even with many circuits."""
    shape = (rows, len(batcher.pairs))
    fresh = {"values": torch.zeros(shape), "done": torch.zeros(shape, dtype=torch.bool)}
    state, _ = checkpoint.load() or (fresh, {})

    def fill(indices: list[int]) -> None:
        missing = [row for row in range(rows) if not state["done"][row, indices].all()]
        if not missing:
            return
        results = zip(missing, measure(batcher(indices), missing), strict=True)
        for row, values in progress(results, messages.patching(len(indices)), total=len(missing)):
            state["values"][row, indices], state["done"][row, indices] = values.cpu(), True
            if checkpoint.due():
                checkpoint.save(state)

    for batch in progress(batches, messages.BATCHES) if len(batches) > 1 else batches:
        list(halving(fill, batch))
    checkpoint.save(state)
    # Each worker has filled in its own pairs, and holds zeros for the rest.
    values = workers.sum_across(state["values"])
    if not values.isfinite().all():
        raise messages.not_finite(batcher.model.name, "logits")
    return values.numpy()


def require_room_for(model: Model, pairs: Sequence[Pair], works: Iterable[Work]) -> None:
    """Refuse at once if any of these kinds of work lacks room for a pair: of these, or of 100 tokens."""
    batcher = Batcher(model, pairs or [AlignedPair((0,) * 100, (1,) * 100, (0,), (1,))])
    for work in works:
        runner = replace(model, dtype=torch.float32) if work == "exact" else model
        plan_batches(runner, batcher.pairs, batcher.shared, work, batch_size=1)
