"""Move aside what the stages of removed tasks and seeds wrote.

Later stages depend on whole folders. DVC would count such files in a folder's hash without pushing them, so
every other clone would be stale.
"""

import logging
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from innerworks.pipeline.local_files import named_paths
from innerworks.pipeline.settings import ParamsFile

logger = logging.getLogger(__name__)

UNUSED = Path("data/unused")


def set_aside(folders: Iterable[Path], wanted: Collection[Path], params: ParamsFile) -> None:
    """Move all else in these folders to data/unused, over what was moved there under the same name.

    What a param names is the user's, and is neither moved nor replaced.
    """
    own = [path.resolve() for path in named_paths(params).values()]
    entries = [path for folder in folders for path in sorted(folder.glob("*")) if path.suffix != ".partial"]
    for path in (path for path in entries if path not in wanted):
        target = UNUSED / path
        places = (path.resolve(), target.resolve())
        if any(a.is_relative_to(b) or b.is_relative_to(a) for a in own for b in places):
            continue
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # another worker was first
            shutil.move(path, target)
            logger.warning("%s is no part of this run, and was moved to %s.", path, target)
