"""Bounds far above real use, so that a wrong file is refused before it fills the memory."""

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from innerworks.core.errors import InputError

MAX_BYTES = 100_000_000
MAX_ROWS = 100_000
MAX_CHARACTERS = 100_000
HEADER_ROWS = 50

T = TypeVar("T")


def check_size(size: int, name: str) -> None:
    """Refuse a file of this many bytes if it is past the limit."""
    if size > MAX_BYTES:
        raise InputError(
            f"{name} holds {size / 1e6:,.0f} MB; the limit for a pair file is {MAX_BYTES / 1e6:,.0f} MB."
        )


def bounded(rows: Iterable[T], name: str, *, header: bool = False) -> list[T]:
    """All the rows, without reading further than one past the limit. A `header` row does not count."""
    taken = list(islice(rows, MAX_ROWS + header + 1))
    if len(taken) > MAX_ROWS + header:
        raise InputError(
            f"{name} has more than {MAX_ROWS:,} rows, the limit for a pair file. "
            "Use a sample: a few hundred pairs are enough for a circuit."
        )
    return taken
