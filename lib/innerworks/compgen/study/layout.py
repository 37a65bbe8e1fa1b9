"""Where the study keeps its files, and what each folder is made from. Nothing here needs torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any, Self

from innerworks.compgen.study.params import GRAMMAR, CompgenParams, SweepParams, TwinParams
from innerworks.core.files import read_json, write_json
from innerworks.core.origin import Origin

CORPUS = Path("data/compgen/corpus")
MASK_SPLITS = Path("data/compgen/mask_splits")
"""A corpus of only the splits that masks learn from, so that a change to the others retrains no mask."""
SWEEP_PLAN = Path("data/compgen/sweep_plan.json")
TWINS_PLAN = Path("data/compgen/twins_plan")
METRICS = Path("metrics/compgen")

FINAL = 1.0
"""The `progress` of the last checkpoint. Earlier ones are shares of the training steps."""
BASE, SUBNETWORK = "base", "subnetwork"
"""In file names and tables: the whole model, and the mask of the paper's protocol. Others are controls."""
NEGATIVE, PLANTED, SHAM = "negative", "planted", "sham"
"""The twins of a base model."""
MISSED = "missed"
"""The `group` of a curve's sentences that neither the base model nor a twin gets right without a mask."""
FINE_TUNING = "fine_tuning"
"""The `method` of a curve that changes the weights. Those of a mask are "mean" and "rounded"."""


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

    @property
    def twins(self) -> Path:
        """The folder of the base model's twins and their proofs, which are absent if its task has none."""
        return Path(self.root, f"models/compgen/twins/{self.task}-{self.seed}")

    @property
    def curves(self) -> Path:
        """The folder of the learning curves in the base model and its twins."""
        return Path(self.root, f"data/compgen/curves/{self.task}-{self.seed}")

    def twin_file(self, name: str) -> Path:
        """Name the file of one twin.

        Args:
            name: "negative", "planted" or "sham", or "planted_mask" for the mask that was planted.

        Returns:
            The path, for `Transformer.load` or `load_mask`.
        """
        return self.twins / f"{name}.safetensors"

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
    """Describe what the corpus and each of the cell's folders are made from, in the order of the steps."""
    corpus, base = {"the corpus": cell.root / CORPUS}, {"the base model": cell.models}
    trained_on = {"the training sentences": cell.root / CORPUS / "split.train.json"}
    masked_on = {"the masks' sentences": cell.root / MASK_SPLITS} | base
    scored = corpus | base | {"the masks": cell.masks}
    swept = {"being swept": (cell.task, cell.seed) in params.swept()}
    twinned = {"having twins": cell.task in params.twins.tasks}
    compared = corpus | base | {"the twins": cell.twins}
    values = partial(_values, params)
    return [
        corpus_origin(params, cell.root),
        Origin("train_base_model", cell.models, values("architecture train dynamics"), trained_on),
        Origin("find_subnetworks", cell.masks, values("masks dynamics controls.masks"), masked_on),
        Origin("score_and_scrub", cell.results, values("scrub dynamics controls train.dropout"), scored),
        Origin("sweep_budget", cell.sweep, values("masks sweep") | swept, corpus | base),
        Origin("build_twins", cell.twins, values("train twins.planting") | twinned, corpus | base),
        Origin("follow_curves", cell.curves, values("masks twins.curves") | twinned, compared),
    ]


def checked_origin(params: CompgenParams, cell: Cell, folder: Path, *, check: bool = True) -> Origin:
    """Return the origin of one of the cell's folders, once those before it are known not to be stale."""
    beside_the_masks = folder in (cell.sweep, cell.twins, cell.curves)
    unread = (cell.masks, cell.results, cell.sweep) if beside_the_masks else ()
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


def write_twins_plan(params: CompgenParams) -> None:
    """Write each key under `twins` to a file of its own, on which a stage can depend."""
    for key, value in params.twins.model_dump().items():
        write_json(TWINS_PLAN / f"{key}.json", "compgen-twins-plan", {key: value})


def with_planned_twins(params: CompgenParams) -> CompgenParams:
    """Return the params with the twins that the plan files describe, whatever params.yaml says by now."""
    plan = {k: read_json(TWINS_PLAN / f"{k}.json", "compgen-twins-plan")[k] for k in TwinParams.model_fields}
    return params.model_copy(update={"twins": TwinParams.model_validate(plan)})
