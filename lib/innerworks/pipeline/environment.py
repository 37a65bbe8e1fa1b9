"""The libraries and hardware behind a result."""

import platform
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

_LIBRARIES = (
    "torch",
    "transformers",
    "tokenizers",
    "transformer-lens",
    "concept-erasure",
    "nltk",
    "numpy",
    "scipy",
    "pandas",
    "dvc",
)


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def _version(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:
        return "not installed"


def environment(device: torch.device | None = None) -> dict[str, str]:
    """A flat record, with no times or host names so that a rerun gives the same bytes."""
    on_gpu = device is not None and device.type == "cuda"
    return {
        "hardware": torch.cuda.get_device_name(device) if on_gpu else _processor(),
        "python": platform.python_version(),
        **{library: _version(library) for library in _LIBRARIES},
    }
