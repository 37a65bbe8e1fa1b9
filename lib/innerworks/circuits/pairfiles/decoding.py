"""Bytes to text. An encoding is taken from evidence or from the user, and never guessed."""

import codecs
import re

from innerworks.pipeline.errors import InputError

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def decode(data: bytes, name: str, encoding: str | None) -> str:
    """The file's text, with `\\n` for every line end and no byte-order mark."""
    codec = next((codec for mark, codec in _MARKS.items() if data.startswith(mark)), None)
    codec = codec or encoding or _unmarked(data)
    try:
        text = data.decode(codec)
    except LookupError:
        raise InputError(f"{name}: {codec!r} is not the name of a text encoding.") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(codec, errors="replace").count("\n") + 1
        raise InputError(
            f"{name}, line {line}: byte 0x{data[error.start]:02x} is not {codec} text. Save the file as "
            "UTF-8 ('CSV UTF-8' in Excel), or set `encoding`: cp1252 for Western European Windows, "
            "cp932 for Japanese Windows."
        ) from None
    if "\0" in text:
        raise InputError(f"{name} is not a text file. Pair files are CSV, TSV, JSON Lines or xlsx.")
    # Joining files leaves a mark at the start of each part. DOS tools end a file with Ctrl-Z.
    return re.sub("(?m)^\ufeff+", "", re.sub("\r+\n|\r", "\n", text)).rstrip("\x1a")


def _unmarked(data: bytes) -> str:
    """UTF-16 shows itself without a mark: every other byte of an ASCII header is zero."""
    even, odd = data[:64:2].count(0), data[1:64:2].count(0)
    if max(even, odd) >= 8 and min(even, odd) <= 1:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
