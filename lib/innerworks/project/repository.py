"""A project's DVC repository, and what its lock file records."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruamel.yaml import YAML

from innerworks.core.errors import InputError
from innerworks.pipeline.record import Reader

if TYPE_CHECKING:
    from dvc.repo import Repo


def find_root() -> Path:
    """Find the root of the project that the current folder lies in."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "dvc.yaml").is_file():
            return folder
    raise InputError(f"{Path.cwd()} is not in a project: no dvc.yaml. `innerworks init DIR` starts one.")


def git(folder: Path, *arguments: str) -> str:
    """Run git in `folder` and return what it prints. It can commit on a machine with no git user yet."""

    def run(*words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(["git", *words], cwd=folder, capture_output=True, text=True)

    identity = [
        word
        for key, fallback in (("user.name", "innerworks"), ("user.email", "innerworks@localhost"))
        if not run("config", key).stdout.strip()
        for word in ("-c", f"{key}={fallback}")
    ]
    done = run(*identity, *arguments)
    if done.returncode:
        raise InputError(f"`git {arguments[0]}` failed: {(done.stdout + done.stderr).strip()}")
    return done.stdout.strip()


@contextmanager
def opened(root: Path) -> Iterator["Repo"]:
    """Open the DVC repository at `root`, and turn DVC's errors into messages for the user."""
    from dvc.exceptions import DvcException, ReproductionError
    from dvc.repo import Repo

    try:
        with Repo(str(root)) as repo:
            yield repo
    except DvcException as error:
        cause = f": {error.__cause__}" if isinstance(error, ReproductionError) else ""
        raise InputError(f"{error}{cause}") from error


def reader(repo: "Repo") -> Reader:
    """Make the function that reads a file of the revision that the repository is switched to."""

    def read(path: str) -> bytes | None:
        location = repo.fs.join(repo.root_dir, *path.split("/"))
        return repo.fs.read_bytes(location) if repo.fs.isfile(location) else None

    return read


def recorded_stages(repo: "Repo") -> dict[str, Any]:
    """Read the entries of dvc.lock, less those that DVC keeps for stages which the pipeline no longer has."""
    # DVC checks the lock file's syntax here. A stage's `addressing` would depend on the current folder.
    current = {getattr(stage, "name", None) for stage in repo.index.stages}
    lock = YAML(typ="safe").load(reader(repo)("dvc.lock") or b"") or {}
    return {name: entry for name, entry in lock.get("stages", {}).items() if name in current}
