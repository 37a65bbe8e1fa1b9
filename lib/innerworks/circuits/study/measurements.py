"""What the model was measured to do, per task, as the statistics read it."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import torch
from numpy.typing import NDArray

from innerworks.circuits.scores import Scores
from innerworks.core.files import reading
from innerworks.core.tensors import load_tensors, save_tensors

_KIND = "circuit-measurements"


@dataclass(frozen=True)
class Measurements:
    """Named arrays per task. Most hold the metric per pair, along their last axis."""

    tasks: dict[str, dict[str, NDArray]]
    scores: dict[str, Scores] = field(default_factory=dict)
    """By task, where a control found circuits of its own. They are kept in `scores/` beside the file."""
    previews: dict[str, pd.DataFrame] = field(default_factory=dict)
    """By task, the `preview` of the pairs that were measured. Only the main matrix has them."""

    def save(self, path: str | Path) -> None:
        """Write the arrays to a safetensors file, each under its task's number and its own name."""
        tensors = {
            f"{number}/{name}": torch.tensor(array)
            for number, arrays in enumerate(self.tasks.values())
            for name, array in arrays.items()
        }
        previews = {task: table.to_dict("list") for task, table in self.previews.items()}
        save_tensors(path, _KIND, tensors, {"tasks": list(self.tasks), "previews": previews})
        for task, scores in self.scores.items():
            scores.save(_scores_file(path, task))

    @classmethod
    def load(cls, path: str | Path) -> "Measurements":
        """Read what `save` wrote."""
        tensors, meta = load_tensors(path, _KIND)
        with reading(path, _KIND):
            tasks: dict[str, dict[str, NDArray]] = {task: {} for task in meta["tasks"]}
            for key, tensor in tensors.items():
                number, _, name = key.partition("/")
                tasks[meta["tasks"][int(number)]][name] = tensor.numpy()
            previews = {task: pd.DataFrame(table) for task, table in meta["previews"].items()}
        files = {task: _scores_file(path, task) for task in tasks}
        scores = {task: Scores.load(file) for task, file in files.items() if file.parent.exists()}
        return cls(tasks, scores, previews)


def _scores_file(measurements: str | Path, task: str) -> Path:
    return Path(measurements).parent / "scores" / f"{task}.safetensors"
