"""What every format is reduced to, and the step from a grid of cells to that."""

from collections.abc import Sequence
from dataclasses import dataclass

from innerworks.circuits.pairfiles.columns import Column, ColumnFinder
from innerworks.circuits.pairfiles.limits import HEADER_ROWS
from innerworks.core.errors import InputError


class Number(str):
    """A JSON number, spelled as in the file."""


class RowError(InputError):
    """A fault of one row, which leaves the others usable. `reason` is a few words under which to count it."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Unreadable:
    """A cell whose text cannot be known. It is an error only in a column that is used."""

    reason: str


Cell = str | list[str] | Unreadable


@dataclass(frozen=True)
class Row:
    """A row of a grid, numbered as a spreadsheet numbers it."""

    number: int
    cells: Sequence[Cell]
    fault: RowError | None = None

    @property
    def texts(self) -> list[str]:
        """The cells, with a stand-in for any that is not text."""
        return [cell if isinstance(cell, str) else "?" for cell in self.cells]

    @property
    def blank(self) -> bool:
        """Whether it holds nothing but white space."""
        return not any(text.strip() for text in self.texts)


@dataclass(frozen=True)
class Record:
    """One pair's four cells and their columns, both by role; or the `fault` that hides them."""

    origin: str
    columns: dict[str, Column]
    cells: dict[str, Cell]
    fault: RowError | None = None


def find_header(rows: Sequence[Row], finder: ColumnFinder) -> tuple[int, int]:
    """How many columns the most header-like of the first rows names, and that row's position."""
    counts = [finder.count(row.texts) for row in rows[:HEADER_ROWS]]
    return (max(counts), counts.index(max(counts))) if counts else (0, 0)


def grid_records(header: Row, body: Sequence[Row], finder: ColumnFinder, name: str) -> list[Record]:
    """The rows under a header, less those that repeat it or have nothing in its four columns."""
    columns = finder.locate(header.texts, f"{name}, row {header.number}")
    names = [column.name for column in columns.values()]
    records = []
    for row in body:
        origin = f"{name}, row {row.number}"
        cells = {role: row.cells[c.index] if c.index < len(row.cells) else "" for role, c in columns.items()}
        texts = [text.strip() for text in Row(row.number, list(cells.values())).texts]
        if not row.fault and (texts == names or not any(texts)):
            continue
        if {text.casefold() for text in texts} == {name.casefold() for name in names}:
            raise InputError(f"{origin}: a second header, unlike the first. Keep one table in a file.")
        records.append(Record(origin, columns, cells, row.fault))
    return records
