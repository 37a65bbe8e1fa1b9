"""One progress bar on standard error: live in a terminal, a line now and then in a log."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

from innerworks.core import workers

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


@contextmanager
def without_bars() -> Iterator[None]:
    """Hide the bar with which transformers reads weights. Those of downloads are the hub's, and stay."""
    from transformers.utils.logging import EmptyTqdm, set_tqdm_hook

    before = set_tqdm_hook(lambda factory, arguments, options: EmptyTqdm(*arguments, **options))
    try:
        yield
    finally:
        set_tqdm_hook(before)
