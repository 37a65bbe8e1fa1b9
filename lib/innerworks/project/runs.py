"""Read runs to compare: the workspace, DVC experiments, git revisions and result folders."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from innerworks.pipeline.errors import InputError
from innerworks.pipeline.files import VERSION_KEY, check_version, reading, strip_header
from innerworks.project.repository import find_root, opened, read_text, recorded_stages
from innerworks.report.comparison import RunSummary
from innerworks.report.provenance import STUDIES, flatten, recorded_params

logger = logging.getLogger(__name__)


def load_runs(names: Sequence[str]) -> list[RunSummary]:
    """The named runs; with no names, the workspace and every exported run."""
    if not names:
        root = find_root()
        exported = [folder for folder in sorted(root.glob("results/[!.]*")) if _has_metrics(folder)]
        workspace = [_revision("workspace")] if _has_metrics(root) or not exported else []
        return workspace + [_folder(folder, f"results/{folder.name}") for folder in exported]
    return [_load(name) for name in dict.fromkeys(names)]


def _has_metrics(folder: Path) -> bool:
    return any((folder / "metrics" / f"{study}.json").is_file() for study in STUDIES)


def _load(name: str) -> RunSummary:
    if _has_metrics(Path(name)):
        return _folder(Path(name), name.rstrip("/"))
    return _revision(name)


def _folder(folder: Path, label: str) -> RunSummary:
    def read(path: str) -> str | None:
        return (folder / path).read_text(encoding="utf-8") if (folder / path).is_file() else None

    if (folder / ".dvc").is_dir():  # Another project, whose lock may hold stages that are gone.
        with opened(folder) as repo:
            return _summary(label, read, recorded_stages(repo))
    return _summary(label, read, _yaml(label, read, "dvc.lock").get("stages", {}))


def _revision(name: str) -> RunSummary:
    from dvc.scm import RevError, resolve_rev

    root = find_root()
    with opened(root) as repo:
        try:
            revision = name if name == "workspace" else resolve_rev(repo.scm, name)
        except RevError as error:
            if str(error).startswith("ambiguous"):
                raise InputError(f"{name!r} names several experiments. Give its commit hash.") from None
            if _has_metrics(root / "results" / name):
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
            with reading(where := f"{label}: metrics/{study}.json", "metrics"):
                values = dict(json.loads(text)[study])
                check_version(where, values.pop(VERSION_KEY))
            metrics[study] = flatten(values)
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
            model = flatten(strip_header(where, "model-source", json.loads(text)), "model.")
    return RunSummary(label, metrics, written | recorded, model)
