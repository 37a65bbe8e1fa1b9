"""Where the study keeps its files, and what each folder is made from. Nothing here needs torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any, Self

from innerworks.compgen.study.params import GRAMMAR, CompgenParams, SweepParams
from innerworks.core.files import read_json, write_json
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
    """One task and one seed of the study: the folders of a base model, its masks and its results.

    Attributes:
        task: "mt" or "sp".
        seed: The seed of the model, its masks and its random erasers.
        root: The folder that holds the run's `data/` and `models/`.
    """

    task: str
    seed: int
    root: str | Path = "."

    @classmethod
    def from_args(cls, args: Sequence[str]) -> Self:
        """Find the cell that a stage was started for.

        Args:
            args: The stage's arguments: the task, then the seed.

        Returns:
            The cell in the current folder.
        """
        return cls(args[0], int(args[1]))

    @property
    def models(self) -> Path:
        """The folder of the base model's checkpoints."""
        return Path(self.root, f"models/compgen/base/{self.task}-{self.seed}")

    @property
    def masks(self) -> Path:
        """The folder of the masks over the base model."""
        return Path(self.root, f"models/compgen/masks/{self.task}-{self.seed}")

    @property
    def results(self) -> Path:
        """The folder of the tables of scores and erasures."""
        return Path(self.root, f"data/compgen/results/{self.task}-{self.seed}")

    @property
    def sweep(self) -> Path:
        """The folder of the sweep of the masks' budget, which holds no table if this cell was not swept."""
        return Path(self.root, f"data/compgen/sweep/{self.task}-{self.seed}")

    def model_file(self, progress: float = FINAL) -> Path:
        """Name the file of one checkpoint of the base model.

        Args:
            progress: The share of training done: 1.0, or one of the param `dynamics`.

        Returns:
            The path, for `Transformer.load`.
        """
        return self.models / f"at-{progress}.safetensors"

    def mask_file(self, name: str) -> Path:
        """Name the file of one mask.

        Args:
            name: The mask's pattern, kind and checkpoint, such as "pp_iobj.subnetwork.at-1.0".

        Returns:
            The path, for `load_mask`.
        """
        return self.masks / f"{name}.safetensors"


def _values(params: CompgenParams, keys: str) -> dict[str, Any]:
    return {f"compgen.{key}": reduce(getitem, key.split("."), params.model_dump()) for key in keys.split()}


def corpus_origin(params: CompgenParams, root: str | Path) -> Origin:
    """Describe the params and files that the corpus is made from."""
    own = {} if params.corpus.source == GRAMMAR else {"the corpus's own files": Path(params.corpus.source)}
    return Origin("prepare_corpus", root / CORPUS, _values(params, "corpus"), own)


def origins(params: CompgenParams, cell: Cell) -> list[Origin]:
    """Describe what the corpus and the cell's models, masks, results and sweep are made from, in order."""
    corpus, base = {"the corpus": cell.root / CORPUS}, {"the base model": cell.models}
    trained_on = {"the training sentences": cell.root / CORPUS / "split.train.json"}
    masked_on = {"the masks' sentences": cell.root / MASK_SPLITS} | base
    scored = corpus | base | {"the masks": cell.masks}
    swept = {"being swept": (cell.task, cell.seed) in params.swept()}
    values = partial(_values, params)
    return [
        corpus_origin(params, cell.root),
        Origin("train_base_model", cell.models, values("architecture train dynamics"), trained_on),
        Origin("find_subnetworks", cell.masks, values("masks dynamics controls.masks"), masked_on),
        Origin("score_and_scrub", cell.results, values("scrub dynamics controls train.dropout"), scored),
        Origin("sweep_budget", cell.sweep, values("masks sweep") | swept, corpus | base),
    ]


def checked_origin(params: CompgenParams, cell: Cell, folder: Path, *, check: bool = True) -> Origin:
    """Return the origin of one of the cell's folders, once those before it are known not to be stale."""
    unread = (cell.masks, cell.results) if folder == cell.sweep else ()
    for origin in origins(params, cell):
        if origin.folder == folder:
            break
        if check and origin.folder not in unread:
            origin.check()
    return origin


def write_sweep_plan(params: CompgenParams) -> None:
    """Write the sweep's settings, and the models that it covers, to the file on which its stage depends."""
    write_json(SWEEP_PLAN, "compgen-sweep-plan", params.sweep.model_dump() | {"models": params.swept()})


def with_planned_sweep(params: CompgenParams) -> CompgenParams:
    """Return the params with the sweep that the plan file describes, whatever params.yaml says by now."""
    plan = read_json(SWEEP_PLAN, "compgen-sweep-plan")
    models, count = [tuple(model) for model in plan["models"]], params.sweep.models
    if models != params.swept():
        tasks, seeds = (list(dict.fromkeys(model[part] for model in models)) for part in (0, 1))
        params, count = params.model_copy(update={"tasks": tasks, "seeds": seeds}), len(models)
    return params.model_copy(update={"sweep": SweepParams.model_validate(plan | {"models": count})})
