"""The list of a study's figures and tables, from which the HTML page is made."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from innerworks.core.files import read_json, write_json

_KIND = "report-contents"


@dataclass(frozen=True)
class Item:
    """A figure or a table. Paths are relative to the project's root."""

    kind: Literal["figure", "table"]
    title: str
    caption: str
    path: str
    """A figure's stem, without .png or .svg; or a table's CSV."""
    sources: Sequence[str] = ()
    """The CSV files that a figure is drawn from."""
    section: str = "Results"


def write_contents(folder: str | Path, items: Sequence[Item]) -> None:
    """Write a study's `contents.json`."""
    write_json(Path(folder) / "contents.json", _KIND, {"items": [asdict(item) for item in items]})


def read_contents(folder: str | Path) -> list[Item]:
    """Read what `write_contents` wrote."""
    return [Item(**item) for item in read_json(Path(folder) / "contents.json", _KIND)["items"]]
