"""What a check reports, and how its failure is recorded without the names of users or hosts."""

import getpass
import re
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from innerworks.core.errors import InputError


@dataclass(frozen=True)
class Finding:
    """A check's outcome. `skipped` is for what the machine lacks and the studies do not need."""

    status: Literal["ok", "failed", "skipped"]
    summary: str
    figures: dict[str, Any] = field(default_factory=dict)


def verdict(passed: bool, summary: str, **figures: Any) -> Finding:
    """Make the finding of a check that ran to its end, with the `figures` that it measured."""
    return Finding("ok" if passed else "failed", summary, figures)


def _anonymous(text: str) -> str:
    """The text with the last part alone of each absolute path, and without this user's or host's name."""
    text = text.replace(str(Path.home() / "_")[:-1], "/")  # first, since it may hold spaces
    text = re.sub(r"(?<![\w.:/])(?:[A-Za-z]:)?[/\\](?:[^\s/\\'\"]+[/\\])+", ".../", text)
    host = socket.gethostname()
    names = [(host, "HOST"), (host.partition(".")[0], "HOST"), (Path.home().name, "USER")]
    with suppress(KeyError, OSError):  # a container's user may have no name
        names.append((getpass.getuser(), "USER"))
    for name, placeholder in names:
        if name:
            text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", placeholder, text)
    return text


def attempt(check: Callable[[], Finding]) -> Finding:
    """Run a check. Whatever it raises becomes its finding, so that the next one still runs."""
    try:
        return check()
    except Exception as error:
        message = _anonymous(
            str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        )
        frames = traceback.extract_tb(error.__traceback__)[1:]
        places = [_anonymous(f"{Path(frame.filename).name}:{frame.lineno} {frame.name}") for frame in frames]
        return Finding("failed", message.strip().partition("\n")[0], {"error": message, "traceback": places})
