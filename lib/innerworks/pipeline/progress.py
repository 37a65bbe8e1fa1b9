"""One progress bar on standard error: live in a terminal, a line now and then in a log."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

from innerworks.pipeline import workers

T = TypeVar("T")

_bars: list[tqdm] = []
"""The bar that is showing, if any."""


def progress(items: Iterable[T], label: str, *, total: int | None = None, initial: int = 0) -> Iterator[T]:
    """The items, with a bar from the leading worker once they take long. Work inside a bar gets none."""
    if _bars or not workers.speaks():
        yield from items
        return
    live = sys.stderr.isatty()
    bar = tqdm(
        items,
        desc=label,
        total=total,
        initial=initial,
        delay=2 if live else 60,
        mininterval=0.2 if live else 60,
        maxinterval=60,
        leave=not live,
    )
    _bars.append(bar)
    try:
        yield from bar
    finally:
        _bars.clear()
