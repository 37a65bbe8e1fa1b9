"""What the model was measured to do, per task, as the statistics read it."""

from dataclasses import dataclass
from pathlib import Path

import torch
from numpy.typing import NDArray

from innerworks.pipeline.files import reading
from innerworks.pipeline.tensors import load_tensors, save_tensors

_KIND = "circuit-measurements"

FOLDS = 8
"""Partial sums kept of each task's scores: the units of the IoU's bootstrap and of split halves."""


@dataclass(frozen=True)
class Measurements:
    """Named arrays per task. Most hold the metric per pair, along their last axis."""

    tasks: dict[str, dict[str, NDArray]]

    def save(self, path: str | Path) -> None:
        tensors = {
            f"{number}/{name}": torch.tensor(array)
            for number, arrays in enumerate(self.tasks.values())
            for name, array in arrays.items()
        }
        save_tensors(path, _KIND, tensors, {"tasks": list(self.tasks)})

    @classmethod
    def load(cls, path: str | Path) -> "Measurements":
        tensors, meta = load_tensors(path, _KIND)
        with reading(path, _KIND):
            tasks: dict[str, dict[str, NDArray]] = {task: {} for task in meta["tasks"]}
            for key, tensor in tensors.items():
                number, _, name = key.partition("/")
                tasks[meta["tasks"][int(number)]][name] = tensor.numpy()
        return cls(tasks)
