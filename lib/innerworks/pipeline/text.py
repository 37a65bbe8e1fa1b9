"""Bytes to text, for every file that a user brings."""

import json
import re
from pathlib import Path

from innerworks.pipeline.errors import InputError


def decode(
    data: bytes, name: str | Path, encoding: str | None = None, remedy: str = "Save the file as UTF-8."
) -> str:
    """UTF-8, UTF-16 or UTF-32, or else `encoding`, as text with `\\n` for every line end."""
    unicode = json.detect_encoding(data)  # plain "utf-8" is its answer when the bytes show nothing
    codec = encoding if encoding and unicode == "utf-8" else unicode
    try:
        text = data.decode(codec)
    except LookupError:
        raise InputError(f"{name}: {encoding!r} is not the name of a text encoding.") from None
    except UnicodeDecodeError as error:
        line, byte = error.object.count(b"\n", 0, error.start) + 1, error.object[error.start]
        expected = codec.removesuffix("-sig").upper()
        raise InputError(f"{name}, line {line}: byte 0x{byte:02x} is not {expected} text. {remedy}") from None
    if "\0" in text:
        raise InputError(f"{name} is not a text file: it has zero bytes. {remedy}")
    # Joining files leaves a byte-order mark at the start of each part. DOS tools end a file with Ctrl-Z.
    return re.sub("(?m)^\ufeff+", "", re.sub("\r+\n|\r", "\n", text)).rstrip("\x1a")
