"""Progress bars on standard error: live in a terminal, a line now and then in a log."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

from innerworks.pipeline import workers

T = TypeVar("T")


def progress(items: Iterable[T], label: str, *, total: int | None = None, initial: int = 0) -> Iterable[T]:
    """The items, with a bar from the leading worker once they have taken two seconds."""
    live = sys.stderr.isatty()
    return tqdm(
        items,
        desc=label,
        total=total,
        initial=initial,
        disable=not workers.is_leader(),
        delay=2,
        mininterval=0.2 if live else 20,
        maxinterval=60,
        leave=not live,
    )
