"""Bring a project's copy of the pipeline and the code up to the installed release.

The new files are committed on top of the last ones that innerworks wrote, and git merges that commit. So the
user's own edits and stages stay, as they would in a `git pull`.
"""

import shutil
import tempfile
from pathlib import Path

from innerworks.core.errors import InputError
from innerworks.project.create import FIRST_COMMIT, copy_template
from innerworks.project.repository import git

_UPGRADE_COMMIT = "Copy the installed innerworks"
# Release 14d5139 kept links to local files at these paths in git, and `dvc exp` wrote through them.
_TRACKED_LINKS = ("models/local_weights", "data/local_word_problems")


def upgrade_project(root: Path) -> str:
    """Merge the installed release into the project at `root`, and return what to tell the user.

    params.yaml, data and results stay as they are. A clone of the innerworks repository is only made
    ready for `git pull`.
    """
    if git(root, "status", "--porcelain", "--untracked-files=no"):
        raise InputError("The project has changes that are not committed. Commit them, and try again.")
    if links := git(root, "ls-files", "--", *_TRACKED_LINKS).split():
        git(root, "rm", "--", *links)
        git(root, "commit", "--message", "Take the links to local files out of git")
    ours = f"--grep=^({FIRST_COMMIT}|{_UPGRADE_COMMIT})$"
    base = git(root, "rev-list", "--topo-order", "--max-count=1", "--extended-regexp", ours, "HEAD")
    if not base:
        return "`innerworks init` did not make this project. If it is a clone, run `git pull` now."
    release = _commit_release(root, base)
    if release is None:
        return "The project already has this release."
    try:
        git(root, "merge", "--no-ff", "--message", "Upgrade innerworks", release)
    except InputError as error:
        raise InputError(
            f"{error}\nWhere your edits meet the new code, resolve them and run "
            "`git add --renormalize . && git commit`. `git merge --abort` goes back."
        ) from error
    # Earlier releases had git store CRLF as LF, which `dvc exp` would write back over the user's file.
    git(root, "add", "--renormalize", ".")
    if git(root, "diff", "--cached", "--name-only"):
        git(root, "commit", "--message", "Store files with their own line ends")
    return "Upgraded. `dvc repro` reruns the stages whose code has changed."


def _commit_release(root: Path, base: str) -> str | None:
    """A child of `base` that holds the installed files, or None if `base` holds them already."""
    with tempfile.TemporaryDirectory() as temporary:
        draft = Path(temporary, "draft")
        git(root, "worktree", "add", "--detach", str(draft), base)
        try:
            for folder in ("lib", "stages"):
                shutil.rmtree(draft / folder)
            copy_template(draft)
            git(draft, "checkout", "--", "params.yaml")
            git(draft, "add", "--all", "--force")
            if not git(draft, "diff", "--cached", "--name-only"):
                return None
            git(draft, "commit", "--no-verify", "--message", _UPGRADE_COMMIT)
            return git(draft, "rev-parse", "HEAD")
        finally:
            git(root, "worktree", "remove", "--force", str(draft))
