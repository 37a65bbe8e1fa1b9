"""Atomic, versioned text files: JSON documents, metrics and tidy tables."""

import csv
import hashlib
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from innerworks.pipeline.errors import InputError

FORMAT_VERSION = 1
VERSION_KEY = "format_version"

# A spreadsheet runs a cell that starts with one of these. The apostrophe is the escape, so it is escaped too.
_FORMULA_START = re.compile(r"^(?=[=+\-@\t\r'])")


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only once it is completely on disk."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if partial.exists():
            partial.unlink()


def write_text(path: str | Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


@contextmanager
def reading(path: str | Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises for a missing or damaged file into a message that names the file."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing. `dvc repro` or `dvc pull` restores pipeline files.") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or not a {kind} file ({error}).") from error


def header(kind: str) -> dict[str, Any]:
    return {"format": kind, VERSION_KEY: FORMAT_VERSION}


def check_version(path: str | Path, version: object) -> None:
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this innerworks reads {FORMAT_VERSION}. Upgrade it."
        )


def strip_header(path: str | Path, kind: str, document: Mapping[str, Any]) -> dict[str, Any]:
    """Check that a document is of this kind and version, and return the rest of it."""
    if document["format"] != kind:
        raise InputError(f"{path} holds {document['format']!r}, not {kind!r}.")
    check_version(path, document[VERSION_KEY])
    return {key: value for key, value in document.items() if key not in header(kind)}


def _plain(value: Any) -> Any:
    """Make a value strict JSON: Python scalars, and null for what is not finite."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _dump(path: str | Path, document: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(_plain(document), indent=2, ensure_ascii=False) + "\n")


def write_json(path: str | Path, kind: str, data: Mapping[str, Any]) -> None:
    _dump(path, {**header(kind), **data})


def read_json(path: str | Path, kind: str) -> dict[str, Any]:
    with reading(path, kind):
        return strip_header(path, kind, json.loads(Path(path).read_text(encoding="utf-8")))


def write_metrics(path: str | Path, study: str, data: Mapping[str, Any]) -> None:
    """Write headline metrics under one top-level key, as `dvc metrics diff` reads best."""
    _dump(path, {study: {**data, VERSION_KEY: FORMAT_VERSION}})


def write_table(path: str | Path, frame: pd.DataFrame) -> None:
    """Write a tidy CSV with six significant digits. The index is dropped; a last column holds the version."""

    def as_text(cell: Any) -> Any:
        return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell

    safe = frame.rename(columns=as_text).assign(**{VERSION_KEY: FORMAT_VERSION})
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(as_text)
    # With "\n" as the line end, the csv module would leave a lone "\r" unquoted.
    text = safe.to_csv(index=False, float_format="%.6g", lineterminator="\n")
    if "\r" in text:
        text = safe.to_csv(index=False, float_format="%.6g", lineterminator="\n", quoting=csv.QUOTE_ALL)
    write_text(path, text)


def read_table(path: str | Path, *, text: tuple[str, ...] = ()) -> pd.DataFrame:
    """Read what `write_table` wrote. Only an empty cell is missing; `text` columns never become numbers."""

    def unescape(cell: Any) -> Any:
        return cell.removeprefix("'") if isinstance(cell, str) else cell

    with reading(path, "result table"):
        frame = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype=dict.fromkeys(text, str))
        versions = frame.pop(VERSION_KEY)
        if versions.isna().any():
            raise ValueError("a row is cut short")
        for version in versions.unique():
            check_version(path, version)
    for column in frame.select_dtypes(exclude=["number", "bool"]):
        frame[column] = frame[column].map(unescape)
    return frame.rename(columns=unescape)


def content_hash(path: str | Path) -> str:
    """SHA-256 of a file, or of the names and contents of a folder's files, bytecode aside."""
    path = Path(path)
    if not path.is_dir():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    names = sorted(
        file.relative_to(path).as_posix()
        for file in path.rglob("*")
        if file.is_file() and file.parent.name != "__pycache__" and file.suffix != ".partial"
    )
    return value_hash({name: content_hash(path / name) for name in names})


def value_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
