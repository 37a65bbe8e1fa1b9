"""Read runs to compare: the workspace, DVC experiments, git revisions and result folders."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from innerworks.core.errors import InputError
from innerworks.core.files import parse_metrics, read_table, reading
from innerworks.pipeline.lineage import differing_keys
from innerworks.pipeline.record import Reader, RunRecord, flatten
from innerworks.project.repository import find_root, opened, reader, recorded_stages
from innerworks.report.compgen.claims import TEXT_COLUMNS
from innerworks.report.differences import RunSummary
from innerworks.report.provenance import STUDIES, folder_reader, params_of, read_mapping, read_record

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
        folder = (
            find_root() if name == "workspace" else find_root() / "results" / name.removeprefix("results/")
        )
        if studies_in(folder):
            return folder
    raise InputError(
        f"{name!r} is no run: name a folder with metrics/circuits.json or metrics/compgen.json in it, a run "
        "under a project's results/, or `workspace`. For an experiment, `dvc exp apply` it first."
    )


def stages_in(folder: Path) -> Mapping[str, Any]:
    """The entries of a run's dvc.lock; none for a run that was made without DVC."""
    if (folder / ".dvc").is_dir():  # A project, whose lock may hold stages that are gone.
        with opened(folder) as repo:
            return recorded_stages(repo)
    stages = read_mapping(str(folder), folder_reader(folder), "dvc.lock").get("stages", {})
    with reading(folder / "dvc.lock", "DVC lock"):
        return {name: dict(entry) for name, entry in dict(stages).items()}


def _folder(folder: Path, label: str) -> RunSummary:
    return _summary(label, folder_reader(folder), lambda: stages_in(folder))


def _revision(name: str) -> RunSummary:
    from dvc.scm import RevError, resolve_rev

    root = find_root()
    with opened(root) as repo:
        try:
            revision = name if name == "workspace" else resolve_rev(repo.scm, name)
        except RevError as error:
            if str(error).startswith("ambiguous"):
                raise InputError(f"{name!r} names several experiments. Give its commit hash.") from None
            if studies_in(kept := root / "results" / name.removeprefix("results/")):
                return _folder(kept, kept.relative_to(root).as_posix())
            raise InputError(
                f"{name!r} is no experiment, git revision or folder with metrics/ in it. "
                "`dvc exp list --all-commits` lists the experiments."
            ) from None
        with repo.switch(revision):
            return _summary(name, reader(repo), lambda: recorded_stages(repo))


def edited_params(label: str, study: str, record: RunRecord, read: Reader) -> list[str]:
    """The keys whose values in a run's params.yaml are not those that ran."""
    written = params_of(study, read_mapping(label, read, "params.yaml"))
    edited = differing_keys(record.params, written) if written else []
    if record.from_pipeline and record.params:  # It has every key, but for the presets that were not used.
        return [key for key in edited if key in record.params or not key.startswith("models.")]
    return [key for key in edited if key in record.params and key in written]


def _table(
    label: str, read: Reader, name: str, text: tuple[str, ...] = ("task", "group")
) -> pd.DataFrame | None:
    path = f"metrics/{name}.csv"
    if (content := read(path)) is None:
        return None
    with TemporaryDirectory() as folder, reading(f"{label}: {path}", "result table"):
        (copy := Path(folder, Path(path).name)).write_bytes(content)
        try:
            return read_table(copy, text=text)
        except InputError as error:
            raise InputError(str(error).replace(str(copy), f"{label}: {path}")) from error


def _competence(label: str, read: Reader) -> pd.DataFrame | None:
    """A row per task, with its own circuit's faithfulness under `own` if the run has that."""
    if (tasks := _table(label, read, "circuits/competence")) is None:
        return None
    with reading(f"{label}: metrics/circuits/competence.csv", "result table"):
        tasks = tasks.astype({"task": str, "group": str, "solved": bool})
        own = _table(label, read, "circuits/baselines")
        return tasks if own is None else tasks.merge(own[["task", "own"]], on="task")


def _summary(label: str, read: Reader, stages: Callable[[], Mapping[str, Any]]) -> RunSummary:
    metrics = {}
    for study in STUDIES:
        if (content := read(path := f"metrics/{study}.json")) is not None:
            text = content.decode("utf-8", errors="replace")
            metrics[study] = flatten(parse_metrics(f"{label}: {path}", study, text))
    if not metrics:
        raise InputError(f"{label} has no metrics/circuits.json or metrics/compgen.json. Was it run?")
    records = {study: read_record(label, study, read, stages) for study in metrics}
    if edited := [key for study in records for key in edited_params(label, study, records[study], read)]:
        logger.warning(
            "%s: params.yaml was changed after the run (%s). The values that ran are shown.",
            label,
            ", ".join(edited),
        )
    model = records["circuits"].model if "circuits" in records else {}
    return RunSummary(
        label,
        metrics,
        params={key: value for record in records.values() for key, value in record.params.items()},
        model={f"model.{key}": "not recorded" if value is None else value for key, value in model.items()},
        records=records,
        competence=_competence(label, read) if "circuits" in records else None,
        claims=_table(label, read, "compgen/claims", TEXT_COLUMNS),
        scrubbing=_table(label, read, "compgen/scrubbing", ("pattern",)),
        circuits_claims=_table(label, read, "circuits/claims", ("claim",)),
    )
