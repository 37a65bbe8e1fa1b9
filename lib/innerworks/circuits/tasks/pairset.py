"""A task's pairs for finding its circuit, and the separate ones for evaluating circuits."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from innerworks.circuits.pairs import Pair
from innerworks.core.files import read_json, reading, write_json

_KIND = "task-pairs"


@dataclass(frozen=True)
class PairSet:
    """All of a task's pairs. `answer_type` is `digits` or `words`."""

    find: list[Pair]
    evaluate: list[Pair]
    answer_type: str
    source: dict[str, Any] = field(default_factory=dict)
    """Where the pairs came from: a `name`, and for files their `sha256` and the rows `dropped`, by reason."""

    def save(self, path: str | Path) -> None:
        """Write a JSON file, with the pairs as text."""
        write_json(path, _KIND, asdict(self))

    @classmethod
    def load(cls, path: str | Path) -> "PairSet":
        """Read what `save` wrote."""
        stored = read_json(path, _KIND)
        with reading(path, _KIND):
            find, evaluate = ([Pair(**row) for row in stored[part]] for part in ("find", "evaluate"))
            return cls(find, evaluate, stored["answer_type"], stored["source"])
