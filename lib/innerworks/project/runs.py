"""Read runs to compare: the workspace, DVC experiments, git revisions and result folders."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from innerworks.pipeline.errors import InputError
from innerworks.pipeline.files import parse_metrics, reading
from innerworks.pipeline.formats import content_of
from innerworks.project.repository import find_root, opened, read_text, recorded_stages
from innerworks.report.comparison import RunSummary
from innerworks.report.provenance import STUDIES, flatten, recorded_params

logger = logging.getLogger(__name__)


def load_runs(names: Sequence[str]) -> list[RunSummary]:
    """The named runs; with no names, the workspace and every exported run."""
    if not names:
        root = find_root()
        exported = [folder for folder in sorted(root.glob("results/[!.]*")) if studies_in(folder)]
        workspace = [_revision("workspace")] if studies_in(root) or not exported else []
        return workspace + [_folder(folder, f"results/{folder.name}") for folder in exported]
    return [_load(name) for name in dict.fromkeys(names)]


def studies_in(folder: Path) -> list[str]:
    """The studies whose headline metrics a folder holds."""
    return [study for study in STUDIES if (folder / "metrics" / f"{study}.json").is_file()]


def _load(name: str) -> RunSummary:
    if studies_in(Path(name)):
        return _folder(Path(name), name.rstrip("/"))
    return _revision(name)


def find_folder(name: str) -> Path:
    """The folder of a run: one with `metrics/` in it, `workspace`, or a name under results/."""
    if studies_in(Path(name)):
        return Path(name)
    with suppress(InputError):  # outside a project, only a folder can be meant
        folder = find_root() if name == "workspace" else find_root() / "results" / name
        if studies_in(folder):
            return folder
    raise InputError(
        f"{name!r} is no run: name a folder with metrics/circuits.json or metrics/compgen.json in it, a run "
        "under a project's results/, or `workspace`. For an experiment, `dvc exp apply` it first."
    )


def _reader(folder: Path) -> Callable[[str], str | None]:
    return lambda path: (folder / path).read_text(encoding="utf-8") if (folder / path).is_file() else None


def stages_in(folder: Path) -> Mapping[str, Any]:
    """The entries of a run's dvc.lock; none for a run that was made without DVC."""
    if (folder / ".dvc").is_dir():  # A project, whose lock may hold stages that are gone.
        with opened(folder) as repo:
            return recorded_stages(repo)
    stages = _yaml(str(folder), _reader(folder), "dvc.lock").get("stages", {})
    with reading(folder / "dvc.lock", "DVC lock"):
        return {name: dict(entry) for name, entry in dict(stages).items()}


def _folder(folder: Path, label: str) -> RunSummary:
    return _summary(label, _reader(folder), stages_in(folder))


def _revision(name: str) -> RunSummary:
    from dvc.scm import RevError, resolve_rev

    root = find_root()
    with opened(root) as repo:
        try:
            revision = name if name == "workspace" else resolve_rev(repo.scm, name)
        except RevError as error:
            if str(error).startswith("ambiguous"):
                raise InputError(f"{name!r} names several experiments. Give its commit hash.") from None
            if studies_in(root / "results" / name):
                return _folder(root / "results" / name, f"results/{name}")
            raise InputError(
                f"{name!r} is no experiment, git revision or folder with metrics/ in it. "
                "`dvc exp list --all-commits` lists the experiments."
            ) from None
        with repo.switch(revision):
            return _summary(name, lambda path: read_text(repo, path), recorded_stages(repo))


def _yaml(label: str, read: Callable[[str], str | None], path: str) -> dict[str, Any]:
    try:
        return dict(YAML(typ="safe", pure=True).load(read(path) or "{}"))
    except (YAMLError, TypeError, ValueError) as error:
        raise InputError(f"{label}: {path} is damaged ({error}).") from error


def _summary(label: str, read: Callable[[str], str | None], stages: Mapping[str, Any]) -> RunSummary:
    metrics = {}
    for study in STUDIES:
        if (text := read(f"metrics/{study}.json")) is not None:
            metrics[study] = flatten(parse_metrics(f"{label}: metrics/{study}.json", study, text))
    if not metrics:
        raise InputError(f"{label} has no metrics/circuits.json or metrics/compgen.json. Was it run?")

    # The metrics belong to the params in the lock. params.yaml may have been edited since.
    written, recorded = flatten(_yaml(label, read, "params.yaml")), recorded_params(stages.values())
    if edited := [key for key, value in recorded.items() if written.get(key) != value]:
        logger.warning(
            "%s: params.yaml was changed after the run (%s). The values that ran are shown.",
            label,
            ", ".join(edited),
        )
    model = {}
    if (text := read("metrics/circuits/model.json")) is not None:
        with reading(where := f"{label}: metrics/circuits/model.json", "model"):
            model = flatten(content_of(where, "model-source", json.loads(text)), "model.")
    return RunSummary(label, metrics, written | recorded, model)
