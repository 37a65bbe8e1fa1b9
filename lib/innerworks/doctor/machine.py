"""The device, its driver and the tools that compiling needs, and how long work takes on it by the clock."""

import os
import shutil
import sys
import sysconfig
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import psutil
import torch

from innerworks.core import devices, nvidia
from innerworks.doctor.findings import Finding, verdict

GIB = 2**30
LONG_ENOUGH = 1.0
"""Seconds of work that give a usable rate."""


def describe(wanted: str) -> Finding:
    """Name the device that a run would take. It raises what the run would, for a GPU that is unusable."""
    device = devices.choose_device(wanted)
    memory, native = devices.total_memory(device) / GIB, devices.has_bfloat16(device)
    if device.type == "cuda":
        driver = next((card.driver for card in nvidia.cards() if card.driver), "unknown")
        name = f"{torch.cuda.get_device_name(device)}, driver {driver}, CUDA {torch.version.cuda}"
    else:
        name = f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
    summary = f"{device} ({name}), {memory:.1f} GiB, bfloat16 {'in hardware' if native else 'emulated'}"
    busy = psutil.cpu_percent(interval=0.3)
    if busy > 30:
        summary += f". Other work takes {busy:.0f}% of the processor, so the estimates will be too long"
    figures = {"memory_gib": memory, "native_bfloat16": native, "busy_percent": busy}
    return verdict(True, summary, device=str(device), **figures)


def missing_for_compiling(device: torch.device) -> str | None:
    """Name what `torch.compile` needs on this device and does not find, or give None if all is there."""
    if device.type == "cuda":  # Triton makes the kernels, and builds their launcher in C
        language, variable, usual = "C", "CC", ["gcc", "clang"]
        if find_spec("triton") is None:
            return "the package triton"
    else:
        language, variable, usual = "C++", "CXX", ["clang++" if sys.platform == "darwin" else "g++"]
    compilers = [os.environ[variable]] if variable in os.environ else usual
    if not any(map(shutil.which, compilers)):
        return f"a {language} compiler ({usual[0]}, or the one that {variable} names)"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Python's header files"
    return None


def seconds(work: Callable[[], object], device: torch.device) -> float:
    """Time the work, including what it leaves queued on a GPU."""
    wait = (lambda: torch.cuda.synchronize(device)) if device.type == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def seconds_each(work: Callable[[int], object], device: torch.device, most: int = 1024) -> float:
    """Time one unit of work, where `work(n)` does n units. n grows until the set-up no longer counts."""
    count, taken = 1, seconds(lambda: work(1), device)  # the first call also loads and chooses kernels
    if device.type == "cpu" and taken >= 2 * LONG_ENOUGH:  # which on a CPU takes far less than this
        return taken
    while True:
        count = min(most, max(count, round(1.5 * count * LONG_ENOUGH / taken)))
        taken = seconds(lambda: work(count), device)  # noqa: B023
        if taken >= LONG_ENOUGH or count == most:
            return taken / count
        count += 1
