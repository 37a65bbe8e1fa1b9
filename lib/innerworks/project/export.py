"""Keep a finished run under results/NAME, where later runs do not touch it."""

import re
import shutil
import tempfile
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from ruamel.yaml import YAML

from innerworks.pipeline.errors import InputError
from innerworks.project.repository import opened, recorded_stages
from innerworks.report.page import write_page

if TYPE_CHECKING:
    from dvc.repo import Repo
    from dvc.stage import Stage

_STAGES_SHOWN = 8


def export_run(root: Path, name: str, *, study: str | None = None, force: bool = False) -> Path:
    """Copy the params, the lock, and the metrics and plots that the pipeline declares.

    Files that an earlier, larger run left in metrics/ or plots/ are no part of this run and stay behind.
    """
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise InputError(f"{name!r} cannot name a folder under results/. Use letters, digits, - . and _.")
    target = root / "results" / name
    if target.exists() and not force:
        raise InputError(f"results/{name} is already there. Choose another name, or replace it with --force.")
    with opened(root) as repo:
        stages = _stages(repo, study)
        _refuse_stale(stages)
        names = {stage.addressing for stage in stages}
        record = {key: entry for key, entry in recorded_stages(repo).items() if key in names}
        target.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".export-") as temporary:
            draft = Path(temporary, "new")
            for path in ["params.yaml", *(path for stage in stages for path in _results(stage, study))]:
                (draft / path).parent.mkdir(parents=True, exist_ok=True)
                if (root / path).is_dir():
                    shutil.copytree(root / path, draft / path, copy_function=shutil.copyfile)
                else:
                    shutil.copyfile(root / path, draft / path)
            YAML().dump({"schema": "2.0", "stages": record}, draft / "dvc.lock")
            if study and (draft / "plots" / study / "contents.json").exists():
                write_page(draft, [study], stages=record)
            _refuse_stale(stages)  # A run may have started meanwhile.
            if target.exists():
                target.rename(Path(temporary, "old"))
            draft.rename(target)
    return target


def _results(stage: "Stage", study: str | None) -> list[str]:
    """The stage's outputs under metrics/ and plots/; with a study, those named after it."""
    paths = [PurePosixPath(out.def_path) for out in stage.outs]
    return [
        str(path)
        for path in paths
        if path.parts[0] in ("metrics", "plots")
        and (study is None or any(part.partition(".")[0] == study for part in path.parts[1:2]))
    ]


def _stages(repo: "Repo", study: str | None) -> list["Stage"]:
    """The stages that write the results, and all that those depend on."""
    from networkx import descendants

    last = [stage for stage in repo.index.stages if _results(stage, study)]
    if not last:
        raise InputError(f"No stage in dvc.yaml writes metrics or plots{f' for {study}' if study else ''}.")
    needed = set(last).union(*(descendants(repo.index.graph, stage) for stage in last))
    return [stage for stage in repo.index.stages if stage in needed]


def _refuse_stale(stages: list["Stage"]) -> None:
    stale = [f"{stage.addressing}: {', '.join(found[:3])}" for stage in stages if (found := _changes(stage))]
    if stale:
        more = [f"and {len(stale) - _STAGES_SHOWN} more stages"] * (len(stale) > _STAGES_SHOWN)
        raise InputError(
            "The results do not match the params, code and data, so nothing was exported:\n  "
            + "\n  ".join(stale[:_STAGES_SHOWN] + more)
            + "\nRun `dvc repro`, or `dvc pull` if the run was made elsewhere."
        )


def _changes(stage: "Stage") -> list[str]:
    """As `dvc status`, except that freezing a stage hides nothing and the state of the cache is no matter."""
    if any(not out.hash_info for out in stage.outs):
        return ["not run"]
    states: list[dict[str, Any]] = [entry.workspace_status() for entry in (*stage.deps, *stage.outs)]
    changes = ["its definition modified"] if stage.changed_stage() else []
    for path, state in (item for found in states for item in found.items()):
        details = state if isinstance(state, dict) else {path: state}  # A params file has a state by key.
        changes += [f"{key} {how}" for key, how in details.items()]
    return changes
