"""Where the study keeps its files, under a project's root. Nothing here needs torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

CORPUS = Path("data/compgen/corpus")
MASK_SPLITS = Path("data/compgen/mask_splits")
"""A corpus of only the splits that masks learn from, so that a change to the others retrains no mask."""
METRICS = Path("metrics/compgen")

FINAL = 1.0
"""The `progress` of the last checkpoint. Earlier ones are shares of the training steps."""
BASE, SUBNETWORK = "base", "subnetwork"
"""In file names and tables: the whole model, and the mask of the paper's protocol. Others are controls."""


@dataclass(frozen=True)
class Cell:
    """One task and one seed: a base model with its masks and results."""

    task: str
    seed: int
    root: str | Path = "."

    @classmethod
    def from_args(cls, args: Sequence[str]) -> Cell:
        """From a stage's arguments: the task, then the seed."""
        return cls(args[0], int(args[1]))

    @property
    def models(self) -> Path:
        """The folder of the base model's checkpoints."""
        return Path(self.root, f"models/compgen/base/{self.task}-{self.seed}")

    @property
    def masks(self) -> Path:
        """The folder of its masks."""
        return Path(self.root, f"models/compgen/masks/{self.task}-{self.seed}")

    @property
    def results(self) -> Path:
        """The folder of its tables."""
        return Path(self.root, f"data/compgen/results/{self.task}-{self.seed}")

    def model_file(self, progress: float = FINAL) -> Path:
        """The base model after this share of its training."""
        return self.models / f"at-{progress}.safetensors"

    def mask_file(self, name: str) -> Path:
        """The mask of this name, such as `pp_iobj.subnetwork.at-1.0`."""
        return self.masks / f"{name}.safetensors"
