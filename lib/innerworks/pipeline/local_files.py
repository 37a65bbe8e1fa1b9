"""Let DVC watch the files and folders that params name, and keep it from writing to them.

dvc.yaml cannot list `${model}` as a dependency, since it may as well be a hub id. So the stage
`link_local_files` keeps a link at a fixed path, and later stages depend on what lies behind it.

Two rules keep the user's files safe. A link is never an output, since DVC deletes and restores outputs.
And git never holds a link, since `dvc exp` restores tracked files by writing to their paths, through any
link that stands there.
"""

import logging
import os
from collections.abc import Collection
from pathlib import Path

from innerworks.pipeline.errors import InputError
from innerworks.pipeline.files import content_hash, write_json, write_text
from innerworks.pipeline.params import Params

logger = logging.getLogger(__name__)

LINKS = Path("data/circuits/links")
TARGETS = LINKS / "targets.json"
_NOT_LOCAL = "The params name no local file.\n"


def named_paths(params: Params) -> dict[str, Path]:
    """The files and folders that the params name, by key. Hub ids and missing paths are left out."""
    names = {
        "model": params.model,
        **{f"models.{name}.id": preset.id for name, preset in params.models.items()},
        "circuits.pairs.word_problems": params.circuits.pairs.word_problems,
        **{f"circuits.own_tasks.{name}.file": task.file for name, task in params.circuits.own_tasks.items()},
        "compgen.corpus.source": params.compgen.corpus.source,
    }
    paths = {key: Path(os.path.expanduser(name)) for key, name in names.items()}
    return {key: path for key, path in paths.items() if os.path.exists(path)}


def refuse_inputs_among(outputs: Collection[str], params: Params) -> None:
    """Raise InputError if a param names a file in one of these outputs, which DVC would delete."""
    for key, path in named_paths(params).items():
        for output in outputs:
            if path.resolve().is_relative_to(Path(output).resolve()):
                raise InputError(
                    f"{key} names {path}, but DVC deletes {output} each time it makes that output anew. "
                    "Move your file to another place, and name it there."
                )


def word_problems_file(source: str | Path) -> Path | None:
    """The file that `circuits.pairs.word_problems` names, if it names one."""
    if source in ("generated", "gsm-plus"):
        return None
    if not (path := Path(source).expanduser()).is_file():
        raise InputError(f"The word problems are `generated`, `gsm-plus` or a file, and {path} is no file.")
    return path


def link_local_files(params: Params) -> None:
    """Point the links at the model's folder and the word problems, or at a placeholder if not local."""
    model, problems = params.preset.id, params.circuits.pairs.word_problems
    reads_file = "word_problem" in params.circuits.tasks and word_problems_file(problems)
    targets = {
        "weights": model if os.path.isdir(os.path.expanduser(model)) else None,
        "word_problems": problems if reads_file else None,
    }
    write_text(LINKS / ".gitignore", "*\n")
    write_text(nothing := LINKS / "nothing", _NOT_LOCAL)
    for name, target in targets.items():
        _link(LINKS / name, Path(target).expanduser() if target else nothing)
    write_json(TARGETS, "link-targets", targets)


def _link(link: Path, target: Path) -> None:
    """A relative target stays relative, so that a copy of the project watches its own files."""
    way = target if target.is_absolute() else Path(os.path.relpath(target, link.parent.resolve()))
    if link.is_symlink() and link.readlink() == way:
        return  # a stage may be reading through it
    if link.is_dir() and not link.is_symlink():
        raise InputError(f"{link} should be a link, but is a folder. Move it away.")
    link.unlink(missing_ok=True)
    try:
        link.symlink_to(way, target.is_dir())
    except OSError:
        is_local = target.parent != LINKS
        write_text(link, content_hash(target) if is_local else _NOT_LOCAL)
        if is_local:
            logger.warning(
                "This file system has no links, so DVC will not notice a change to %s. "
                "After one, run `dvc repro --force --single-item link_local_files`.",
                target,
            )
