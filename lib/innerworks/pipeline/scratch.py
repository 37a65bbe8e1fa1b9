"""The folder in which a stage keeps unfinished work, and the guards around it.

DVC's `persist` would resume from stale state after a parameter change. Here the folder's name is a
fingerprint of the stage's params, code and inputs, so changed work never finds the old state.
"""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from innerworks.core.errors import InputError

logger = logging.getLogger(__name__)

_FINISHED = "finished"


@dataclass(frozen=True)
class Declaration:
    """What dvc.yaml says that a stage reads and writes."""

    name: str
    params: tuple[str, ...]
    deps: tuple[str, ...]
    outs: tuple[str, ...]
    pipeline_outs: tuple[str, ...]
    """What all the stages write."""

    @classmethod
    def find(cls, module: str, args: list[str]) -> "Declaration":
        """Look a stage up by its command, which also works for a script that is started by hand."""
        from dvc.exceptions import DvcException
        from dvc.repo import Repo

        command = " ".join([module, *args])
        try:
            with Repo(".") as repo:
                stages = list(repo.stage.load_all("dvc.yaml"))
        except DvcException as error:
            raise InputError(f"Cannot read dvc.yaml in {Path.cwd()}: {error}") from error
        for stage in stages:
            if str(stage.cmd).endswith(f" -m {command}"):
                return cls(
                    name=stage.addressing,
                    params=tuple(key for dep in stage.params for key in dep.params),
                    deps=tuple(dep.def_path for dep in stage.deps if dep not in stage.params),
                    outs=tuple(out.def_path for out in stage.outs if not out.persist),
                    pipeline_outs=tuple(out.def_path for other in stages for out in other.outs),
                )
        raise InputError(f"No stage in dvc.yaml runs `python -m {command}`.")

    def inputs(self, params: dict[str, Any]) -> dict[str, Any]:
        """The value of each param that it lists, and DVC's hash of each dependency as it is now."""
        from dvc.repo import Repo

        found: dict[str, Any] = {}
        for key in self.params:
            value: Any = params
            for part in key.split("."):
                value = value.get(part) if isinstance(value, dict) else None
            found[f"params.yaml: {key}"] = value
        with Repo(".") as repo:  # it remembers hashes, so large weights are not read again
            stage = repo.stage.load_one(name=self.name)
            files = [dep for dep in stage.deps if dep not in stage.params]
            return found | {dep.def_path: dep.get_hash().value if dep.exists else None for dep in files}

    def remove_outputs(self) -> None:
        """Delete what a failed stage wrote, so that nothing takes it for a result."""
        for out in map(Path, self.outs):
            if out.is_dir():
                shutil.rmtree(out)
            else:
                out.unlink(missing_ok=True)


def _sweep(root: Path) -> None:
    """Delete finished work once DVC has recorded it. Until then it saves a stage whose dvc was killed."""
    record = Path("dvc.lock")
    for marker in root.glob(f"*/{_FINISHED}") if record.exists() else ():
        try:
            with FileLock(f"{marker.parent}.lock", timeout=0):
                if marker.exists() and marker.stat().st_mtime < record.stat().st_mtime:
                    shutil.rmtree(marker.parent)
        except Timeout:
            continue


@contextmanager
def claim(stage: str, key: str) -> Iterator[Path]:
    """Hold a stage's scratch folder. It lies under `$DVC_ROOT` to outlive an experiment's temporary clone."""
    name = stage.replace("/", "_")
    root = Path(os.environ.get("DVC_ROOT", ".")).resolve() / ".scratch"
    folder = root / f"{name}-{key[:20]}"
    root.mkdir(exist_ok=True)
    Path(".scratch").mkdir(exist_ok=True)
    workspace_lock = FileLock(f".scratch/{name}.lock", timeout=0)
    try:
        workspace_lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run of the stage {stage} is at work in this folder (killing dvc leaves its stage "
            "running). Wait for it or end it, then run again: its work is kept."
        ) from None
    try:
        _sweep(root)
        # Queued experiments may share a stage. They have their own outputs, so they only take turns.
        with FileLock(f"{folder}.lock"):
            if folder.exists() and any(folder.iterdir()):
                logger.info("Resuming %s from the work kept in .scratch/%s", stage, folder.name)
            folder.mkdir(exist_ok=True)
            (folder / _FINISHED).unlink(missing_ok=True)
            yield folder
            (folder / _FINISHED).touch()
    finally:
        workspace_lock.release()
