"""Checkpoints that let long work go on after it was killed."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from innerworks.core.errors import InputError
from innerworks.core.fingerprint import fingerprint
from innerworks.core.tensors import load_tensors, save_tensors

logger = logging.getLogger(__name__)

_KIND = "resume-state"


class Checkpoint:
    """A place for the state of one piece of unfinished work.

    Work saves under `keyed`, so one checkpoint can be given to other work without harm.

    Args:
        path: The folder for the state. Without one, nothing is kept.
        every: The least number of seconds between two saves.
    """

    def __init__(self, path: str | Path | None = None, *, every: float = 30.0) -> None:
        self.path = None if path is None else Path(path)
        self.every = every
        self._saved_at = time.monotonic()

    @classmethod
    def of(cls, value: "Checkpoint | str | Path | None") -> "Checkpoint":
        """The checkpoint itself, or one in this folder."""
        return value if isinstance(value, Checkpoint) else cls(value)

    def keyed(self, *facts: object) -> "Checkpoint":
        """The checkpoint of the one piece of work that these facts describe; see `fingerprint`."""
        return self if self.path is None else self.child(fingerprint(*facts)[:20])

    def child(self, name: str) -> "Checkpoint":
        """A checkpoint of its own for a part of this work."""
        return Checkpoint(None if self.path is None else self.path / name, every=self.every)

    def due(self) -> bool:
        """Whether enough work has piled up to be worth saving."""
        return self.path is not None and time.monotonic() - self._saved_at >= self.every

    def save(self, tensors: Mapping[str, Tensor], meta: Mapping[str, Any] | None = None) -> None:
        """Replace the saved state, atomically."""
        if self.path is not None:
            save_tensors(self.path / "state.safetensors", _KIND, tensors, meta)
            self._saved_at = time.monotonic()

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        """The last saved state. A damaged one is reported and ignored, since the work can be redone."""
        if self.path is None or not (self.path / "state.safetensors").exists():
            return None
        try:
            return load_tensors(self.path / "state.safetensors", _KIND)
        except InputError as error:
            logger.warning("%s That part starts again from its beginning.", error)
            return None
