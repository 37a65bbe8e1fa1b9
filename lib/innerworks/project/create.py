"""A new project: the pipeline and a copy of this package, so that DVC tracks the code as a dependency."""

import shutil
import tempfile
from pathlib import Path

from innerworks.core.errors import InputError
from innerworks.project.profiles import apply_profile
from innerworks.project.repository import git

_PACKAGE = Path(__file__).resolve().parent.parent
# pyproject.toml puts the same files into the wheel.
TEMPLATE_FILES = (
    ".dvc/.gitignore",
    ".dvc/config",
    ".dvcignore",
    ".gitattributes",
    ".gitignore",
    "LICENSE",
    "data/.gitignore",
    "dvc.yaml",
    "models/.gitignore",
    "params.yaml",
    "stages",
)
FIRST_COMMIT = "Start an innerworks project"
_RESULT_FOLDERS = ("data", "models", "metrics", "plots")


def create_project(folder: Path, profile: str) -> None:
    """Build the project aside and move it in, so that a failure leaves nothing half made."""
    if shutil.which("git") is None:
        raise InputError("git is not on the PATH. DVC needs it for experiments; install it and try again.")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder.")
    needed = {".git", "lib", "dvc.lock", *_RESULT_FOLDERS, *(Path(name).parts[0] for name in TEMPLATE_FILES)}
    if taken := sorted(name for name in needed if (folder / name).exists() or (folder / name).is_symlink()):
        raise InputError(f"{folder} already has {', '.join(taken)}. Nothing was written; name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".innerworks-") as temporary:
        draft = Path(temporary)
        copy_template(draft)
        apply_profile(draft / "params.yaml", profile)
        git(draft, "init")
        git(draft, "add", "--all", "--force")
        git(draft, "commit", "--message", FIRST_COMMIT)
        for entry in list(draft.iterdir()):
            entry.rename(folder / entry.name)


def copy_template(folder: Path) -> None:
    """Write the installed pipeline, params and code into `folder`."""
    for name in TEMPLATE_FILES:
        _copy(_template() / name, folder / name)
    _copy(_PACKAGE, folder / "lib" / _PACKAGE.name)


def _template() -> Path:
    """Beside the package in a wheel; in a checkout, the checkout itself."""
    packaged = _PACKAGE.with_name("innerworks_template")
    return packaged if packaged.is_dir() else _PACKAGE.parent.parent


def _copy(source: Path, target: Path) -> None:
    """Contents only: an installed package may be read-only, and the copy is there to be edited."""
    if not source.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    elif source.name != "__pycache__":
        for entry in source.iterdir():
            _copy(entry, target / entry.name)
