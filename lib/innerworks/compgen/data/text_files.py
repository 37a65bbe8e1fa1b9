"""Read the examples of one corpus file or group of parallel files, as editors and spreadsheets save them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from innerworks.compgen.corpus import Example, Tokens
from innerworks.compgen.data import surface
from innerworks.pipeline.errors import InputError
from innerworks.pipeline.text import decode

LARGEST_FILE = 500 * 2**20
LONGEST_LINE = 1024
"""Tokens in a sentence or target. More than this is a lost line break, not a sentence."""
SOURCE_HEADERS = {"source", "src", "sentence", "input", "english", "en", "text"}
COLUMNS = "a sentence, a logical form and optionally a category, in that order, separated by tabs"

_QUOTED = re.compile(r'"(?! )((?:[^"]|"")*)(?<! )"')
_TAG = re.compile(r"<[^<>]+>")


def read_parallel(source: Path, targets: Mapping[str, Path], notes: list[str]) -> list[Example]:
    """A sentence per line of `source`, and its target for each task on the same line of that task's file."""
    paths = [source, *targets.values()]
    files = [_lines(path) for path in paths]
    for path, lines in zip(paths, files, strict=True):
        if len(lines) != len(files[0]):
            raise InputError(
                f"{source} has {len(files[0]):,} lines but {path} has {len(lines):,}. "
                "Parallel files need one line each per sentence."
            )
    rows = [row for _, row in _complete(enumerate(zip(*files, strict=True), start=1), paths, notes)]
    # A token such as <en2jp> that ends every sentence names the task and is no part of the English.
    tag = rows[0][0][-1]
    tagged = _TAG.fullmatch(tag) and all(len(words) > 1 and words[-1] == tag for words, *_ in rows)
    return [
        _example(words[:-1] if tagged else words, dict(zip(targets, outputs, strict=True)))
        for words, *outputs in rows
    ]


def read_tsv(path: Path, notes: list[str]) -> list[tuple[Example, str]]:
    """COGS's columns: sentence, logical form and, optionally, a category ("" without one)."""
    rows: dict[int, list[str]] = {}
    for number, line in enumerate(_lines(path), start=1):
        cells = [_unquoted(cell) for cell in line.split("\t")]
        if not line or (not rows and cells[0].lower() in SOURCE_HEADERS):
            continue
        if len(cells) not in (2, 3):
            raise InputError(f"{path}, line {number}: found {len(cells)} column(s). Expected {COLUMNS}.")
        if not rows and SOURCE_HEADERS.intersection(map(str.lower, cells)):
            raise InputError(f"{path}: the header has the sentence in a later column. Expected {COLUMNS}.")
        rows[number] = [*cells, ""]
    complete = _complete(((number, cells[:2]) for number, cells in rows.items()), [path, path], notes)
    sentences, forms = ({row[column] for _, row in complete} for column in (0, 1))
    # Categories repeat, so a column of them has far fewer distinct values than the forms beside it.
    if 2 * len(sentences) < len(forms) or all("".join(words).isdigit() for words in sentences):
        raise InputError(f"{path}: the first column holds categories or row numbers. Expected {COLUMNS}.")
    return [(_example(words, {"sp": form}), rows[number][2]) for number, (words, form) in complete]


def _complete(
    rows: Iterable[tuple[int, Sequence[str]]], paths: Sequence[Path], notes: list[str]
) -> list[tuple[int, list[Tokens]]]:
    """Split numbered rows into tokens, leaving out and noting those with an empty side.

    They are not refused, because Kumon and Yanaka's own files have a few empty logical forms.
    """
    complete = []
    gaps: dict[Path, list[int]] = {}
    for number, texts in rows:
        if all(texts):
            complete.append(
                (number, [_tokens(t, path, number) for t, path in zip(texts, paths, strict=True)])
            )
        elif any(texts):
            gaps.setdefault(paths[texts.index("")], []).append(number)
    if not complete:
        raise InputError(f"{paths[0]} has no sentence with a target.")
    for path, numbers in gaps.items():
        if len(numbers) > len(complete):
            raise InputError(f"{path}: most sentences or targets are empty, the first on line {numbers[0]}.")
        lines = ", ".join(map(str, numbers[:5])) + (", ..." if len(numbers) > 5 else "")
        notes.append(f"Sentences left out for an empty side in {path}: {len(numbers):,} (line {lines}).")
    return complete


def _lines(path: Path) -> list[str]:
    """Lines without trailing white space, up to the last that has any text."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is larger than the limit of {LARGEST_FILE >> 20} MB.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    text = unicodedata.normalize("NFC", decode(data, path)).rstrip()
    if not text:
        raise InputError(f"{path} is empty.")
    # Not str.splitlines: it also breaks at characters such as U+2028, which would shift one file of a pair.
    return [line.rstrip() for line in text.split("\n")]


def _unquoted(cell: str) -> str:
    """Undo a spreadsheet's quoting. Quotation marks that are tokens have a space beside them, and stay."""
    cell = cell.strip()
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _tokens(text: str, path: Path, number: int) -> Tokens:
    tokens = tuple(text.split())
    if len(tokens) > LONGEST_LINE:
        raise InputError(
            f"{path}, line {number}: {len(tokens):,} tokens, over the limit of {LONGEST_LINE:,}."
        )
    return tokens


def _example(source: Tokens, targets: dict[str, Tokens]) -> Example:
    shape = surface.shape(source)
    return Example(source, targets, surface.construction(shape), surface.pp_depth(shape))
