"""The list of a study's figures and tables, from which the HTML page is made."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from innerworks.core.files import read_json, write_json

TRACKED = "plots/tracked"
_KIND = "report-contents"


@dataclass(frozen=True)
class Item:
    """A figure or a table on the HTML page. Its paths are relative to the project's root.

    Attributes:
        kind: "figure" or "table".
        title: Its heading, which is also its entry in the page's contents.
        caption: The text under the heading.
        path: A figure's file without .png or .svg, or a table's CSV file.
        sources: The CSV files that it is made from. The page shows their hashes.
        section: The heading under which it stands, with the other items that name it.
    """

    kind: Literal["figure", "table"]
    title: str
    caption: str
    path: str
    sources: Sequence[str] = ()
    section: str = "Results"


def write_contents(folder: str | Path, items: Sequence[Item]) -> None:
    """Write the `contents.json` that tells `write_page` what to show of a study.

    Args:
        folder: The study's folder of figures, such as plots/circuits.
        items: Its figures and tables, in the order of the page.
    """
    write_json(Path(folder) / "contents.json", _KIND, {"items": [asdict(item) for item in items]})


def read_contents(folder: str | Path) -> list[Item]:
    """Read the list of figures and tables in a study's `folder`, such as plots/circuits."""
    return [Item(**item) for item in read_json(Path(folder) / "contents.json", _KIND)["items"]]


def copy_for_git(study: str, figures: Sequence[str]) -> None:
    """Copy these PNG figures, where the run has them, from DVC's plots/STUDY to git's plots/tracked/STUDY."""
    (folder := Path(TRACKED, study)).mkdir(parents=True, exist_ok=True)
    for name in figures:
        (folder / f"{name}.png").unlink(missing_ok=True)
        if (drawn := Path("plots", study, f"{name}.png")).exists():
            shutil.copyfile(drawn, folder / drawn.name)
