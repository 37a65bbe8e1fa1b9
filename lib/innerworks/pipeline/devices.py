"""Which device does the work, and how much memory it has."""

import os
from pathlib import Path

import psutil
import torch

from innerworks.pipeline.errors import InputError


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is CUDA where present, else the CPU. Under torchrun each worker takes its own card."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise InputError(f"{name!r} is not a device. Use auto, cpu, cuda or cuda:N.") from error
    if device.type != "cuda":
        return device
    index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
    if index >= torch.cuda.device_count():
        raise InputError(
            f"cuda:{index} was asked for, but PyTorch sees {torch.cuda.device_count()} GPUs. "
            "Use the device auto or cpu, or start fewer workers."
        )
    return torch.device("cuda", index)


def total_memory(device: torch.device) -> int:
    """Bytes that the device has. Not those free now: batch sizes, and so results, must repeat."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    total = psutil.virtual_memory().total
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text().strip()).isdigit():
        total = min(total, int(limit))
    return total // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
