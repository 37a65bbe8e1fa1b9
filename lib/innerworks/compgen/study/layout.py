"""Where the study keeps its files, and what each folder is made from. Nothing here needs torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from innerworks.compgen.study.params import GRAMMAR, CompgenParams
from innerworks.core.origin import Origin

CORPUS = Path("data/compgen/corpus")
MASK_SPLITS = Path("data/compgen/mask_splits")
"""A corpus of only the splits that masks learn from, so that a change to the others retrains no mask."""
SWEEP_PLAN = Path("data/compgen/sweep_plan.json")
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

    @property
    def sweep(self) -> Path:
        """The folder of its sweep of the masks' budget, which holds no table if it was not swept."""
        return Path(self.root, f"data/compgen/sweep/{self.task}-{self.seed}")

    def model_file(self, progress: float = FINAL) -> Path:
        """The base model after this share of its training."""
        return self.models / f"at-{progress}.safetensors"

    def mask_file(self, name: str) -> Path:
        """The mask of this name, such as `pp_iobj.subnetwork.at-1.0`."""
        return self.masks / f"{name}.safetensors"


def _values(params: CompgenParams, keys: str) -> dict[str, Any]:
    return {f"compgen.{key}": reduce(getitem, key.split("."), params.model_dump()) for key in keys.split()}


def corpus_origin(params: CompgenParams, root: str | Path) -> Origin:
    """What the corpus is made from."""
    own = {} if params.corpus.source == GRAMMAR else {"the corpus's own files": Path(params.corpus.source)}
    return Origin("prepare_corpus", root / CORPUS, _values(params, "corpus"), own)


def origins(params: CompgenParams, cell: Cell) -> list[Origin]:
    """What the corpus and the cell's models, masks, results and sweep are made from, in that order."""
    corpus, base = cell.root / CORPUS, {"the base model": cell.models}
    return [
        corpus_origin(params, cell.root),
        Origin(
            "train_base_model",
            cell.models,
            _values(params, "architecture train dynamics"),
            {"the training sentences": corpus / "split.train.json"},
        ),
        Origin(
            "find_subnetworks",
            cell.masks,
            _values(params, "masks dynamics controls.masks"),
            {"the masks' sentences": cell.root / MASK_SPLITS, **base},
        ),
        Origin(
            "score_and_scrub",
            cell.results,
            _values(params, "scrub dynamics controls train.dropout"),
            {"the corpus": corpus, **base, "the masks": cell.masks},
        ),
        Origin(
            "sweep_budget",
            cell.sweep,
            _values(params, "masks sweep") | {"being swept": (cell.task, cell.seed) in params.swept()},
            {"the corpus": corpus, **base},
        ),
    ]


def checked_origin(params: CompgenParams, cell: Cell, folder: Path, *, check: bool = True) -> Origin:
    """The origin of one of the cell's folders, once the folders before it are known not to be stale."""
    unread = (cell.masks, cell.results) if folder == cell.sweep else ()
    for origin in origins(params, cell):
        if origin.folder == folder:
            break
        if check and origin.folder not in unread:
            origin.check()
    return origin
