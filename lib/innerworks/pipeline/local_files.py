"""Let DVC watch a file or folder that a param may name.

dvc.yaml cannot list `${model}` as a dependency, since it may as well be a hub id. So a stage keeps a link at
a fixed path, and DVC hashes what lies behind it. Where the param names nothing local, a small file stands in.
Git holds the link, and .gitignore keeps what lies behind it out of experiments.
"""

import logging
import os
from pathlib import Path

from innerworks.pipeline.errors import InputError
from innerworks.pipeline.files import content_hash, write_json

logger = logging.getLogger(__name__)

WEIGHTS = Path("models/local_weights")
WORD_PROBLEMS = Path("data/local_word_problems")


def watch(link: Path, target: Path | None) -> None:
    """Point `link` at `target`. A relative target stays relative, so that it holds in another clone."""
    if link.is_dir() and not link.is_symlink():
        raise InputError(f"{link} should be a link, but is a folder. Move it away.")
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    if target is None:
        write_json(link, "local-file", {"sha256": None})
        return
    try:
        way = target if target.is_absolute() else os.path.relpath(Path.cwd() / target, link.parent.resolve())
        link.symlink_to(way, target.is_dir())
    except OSError:
        write_json(link, "local-file", {"sha256": content_hash(target)})
        logger.warning(
            "This file system has no links, so DVC will not notice a change to %s. "
            "After one, run `dvc repro --force --single-item resolve_model`.",
            target,
        )
