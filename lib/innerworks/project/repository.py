"""A project's DVC repository, and what its lock file records."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruamel.yaml import YAML

from innerworks.pipeline.errors import InputError

if TYPE_CHECKING:
    from dvc.repo import Repo


def find_root() -> Path:
    """The project that the current folder lies in."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "dvc.yaml").is_file():
            return folder
    raise InputError(f"{Path.cwd()} is not in a project: no dvc.yaml. `innerworks init DIR` starts one.")


@contextmanager
def opened(root: Path) -> Iterator["Repo"]:
    """The repository, with DVC's errors as messages for the user."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    try:
        with Repo(str(root)) as repo:
            yield repo
    except DvcException as error:
        raise InputError(str(error)) from error


def read_text(repo: "Repo", path: str) -> str | None:
    """A file of the revision that the repository is switched to, if it has one."""
    location = repo.fs.join(repo.root_dir, *path.split("/"))
    return repo.fs.read_text(location, encoding="utf-8") if repo.fs.isfile(location) else None


def recorded_stages(repo: "Repo") -> dict[str, Any]:
    """The entries of dvc.lock, less those that DVC keeps for stages which the pipeline no longer has."""
    current = {stage.addressing for stage in repo.index.stages}  # DVC checks the lock file's syntax here.
    lock = YAML(typ="safe").load(read_text(repo, "dvc.lock") or "") or {}
    return {name: entry for name, entry in lock.get("stages", {}).items() if name in current}
