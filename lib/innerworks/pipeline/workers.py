"""The processes that a launcher started. In a single process everything here is a no-op."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")

# The others wait this long while the leader works alone. A dead worker is noticed at once by the launcher.
_PATIENCE = timedelta(hours=12)


def _joined() -> bool:
    return dist.is_available() and dist.is_initialized()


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


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the group that torchrun describes in the environment, if it does."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if "WORLD_SIZE" not in os.environ or "RANK" not in os.environ:
        yield
        return
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    yield
    dist.destroy_process_group()
