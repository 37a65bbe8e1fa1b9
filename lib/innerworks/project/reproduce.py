"""`make repro`: run the pipeline quietly, then print the headline numbers and the page's path."""

import logging
import sys
from pathlib import Path

from innerworks.core.errors import InputError, show_messages
from innerworks.project.comparison import headlines
from innerworks.project.params import load_params
from innerworks.project.repository import find_root, opened
from innerworks.project.runs import load_runs


def reproduce(root: Path) -> str:
    """Do what `dvc repro` does, and return the closing text. Only stages and warnings are heard."""
    # A stage checks only its own study's params, perhaps an hour from now. But a project with its own copy
    # of the code may have keys that this copy does not know.
    if not (root / "lib").exists() or Path(__file__).resolve().is_relative_to(root.resolve() / "lib"):
        load_params(root / "params.yaml")
    with opened(root) as repo:
        logger = logging.getLogger("dvc")
        level = logger.level
        logger.setLevel(logging.WARNING)
        try:
            ran = repo.reproduce(str(root / "dvc.yaml"))
        finally:
            logger.setLevel(level)
    parts = [] if ran else ["Every stage is up to date."]
    parts += [headlines(load_runs(["workspace"])), f"The figures are in {root / 'plots' / 'report.html'}"]
    return "\n\n".join(parts)


def main() -> None:
    """Run the project that the current folder lies in."""
    show_messages()
    try:
        print(f"\n{reproduce(find_root())}")
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. The next run resumes.")


if __name__ == "__main__":
    main()
