"""Time by the clock, which is what a user waits for."""

import time
from collections.abc import Callable

import torch

LONG_ENOUGH = 1.0
"""Seconds of work that give a usable rate."""


def seconds(work: Callable[[], object], device: torch.device) -> float:
    """How long the work takes, including what it leaves queued on a GPU."""
    wait = (lambda: torch.cuda.synchronize(device)) if device.type == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def seconds_each(work: Callable[[int], object], device: torch.device, most: int = 1024) -> float:
    """Seconds a unit, where `work(n)` does n units. n grows until the set-up no longer counts."""
    count, taken = 1, seconds(lambda: work(1), device)  # the first call also loads and chooses kernels
    if device.type == "cpu" and taken >= 2 * LONG_ENOUGH:  # which on a CPU takes far less than this
        return taken
    while True:
        count = min(most, max(count, round(1.5 * count * LONG_ENOUGH / taken)))
        taken = seconds(lambda: work(count), device)  # noqa: B023
        if taken >= LONG_ENOUGH or count == most:
            return taken / count
        count += 1
