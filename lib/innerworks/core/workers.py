"""The processes that share a stage's work. In a single process everything here is a no-op."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")

# The others wait this long while the leader works alone. A dead worker is noticed at once by the launcher.
_PATIENCE = timedelta(hours=12)


_alone = ContextVar("alone", default=False)


def _in_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def _joined() -> bool:
    return _in_group() and not _alone.get()


def speaks() -> bool:
    """Whether this is the process that the user hears from, even while each does a job of its own."""
    return not _in_group() or dist.get_rank() == 0


def rank() -> int:
    """This process's number, from 0."""
    return dist.get_rank() if _joined() else 0


def count() -> int:
    """How many processes share the work."""
    return dist.get_world_size() if _joined() else 1


def is_leader() -> bool:
    """Whether this is the process that writes outputs."""
    return rank() == 0


def sum_across(tensor: Tensor) -> Tensor:
    """Replace a tensor, in place, by its sum over all workers."""
    if count() > 1:
        dist.all_reduce(tensor)
    return tensor


def gather(value: T) -> list[T]:
    """Every worker's value, in rank order, at every worker."""
    if count() == 1:
        return [value]
    values: list[Any] = [None] * count()
    dist.all_gather_object(values, value)
    return values


def own_jobs(costs: Sequence[float]) -> list[int]:
    """This worker's jobs, by number. The costliest are dealt first, each to the worker with least so far."""
    loads, mine = [0.0] * count(), []
    for job in sorted(range(len(costs)), key=lambda job: -costs[job]):
        worker = loads.index(min(loads))
        loads[worker] += costs[job]
        if worker == rank():
            mine.append(job)
    return sorted(mine)


def alone(job: Callable[[], T]) -> T:
    """Do a job that was dealt to this worker as if there were no others, so that it shares nothing."""
    before = _alone.set(True)
    try:
        return job()
    finally:
        _alone.reset(before)


@contextmanager
def joined(device: torch.device, meeting: str | None = None) -> Iterator[None]:
    """Join the group that the environment describes, if it does. `meeting` is a URL, if not torchrun's."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if "WORLD_SIZE" not in os.environ or "RANK" not in os.environ:
        yield
        return
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo",
        meeting,
        timeout=_PATIENCE,
        world_size=int(os.environ["WORLD_SIZE"]),
        rank=int(os.environ["RANK"]),
    )
    yield
    dist.destroy_process_group()
