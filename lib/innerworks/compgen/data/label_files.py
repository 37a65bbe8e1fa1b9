"""Sentences with the labels of one concept, from a pair of files in Kumon and Yanaka's form.

`NAME_en.txt` has a sentence a line. The same line of `NAME_label.txt` has a list such as `[0, 1, 0]` for each
token, and may have one more at each end for the marks that their model puts around a sentence.
"""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path

from innerworks.compgen.corpus import Example
from innerworks.compgen.data.text_files import has_tags, labelled_example, read_lines
from innerworks.core.errors import InputError

_LIST = re.compile(r"\[([^][]*)\]")


def sentences_of(path: Path) -> Path:
    """The file of sentences that belongs to a label file."""
    wanted = f"{path.stem.lower().removesuffix('label')}en.txt"
    if found := next((other for other in path.parent.iterdir() if other.name.lower() == wanted), None):
        return found
    raise InputError(f"{path} has no {wanted} beside it, with the sentences that it labels.")


def read_label_file(path: Path) -> list[Example]:
    """Every sentence, without a tag such as <en2jp>. A label's name is its column, counted from 0."""
    source = sentences_of(path)
    sentences = [tuple(line.split()) for line in read_lines(source) if line]
    lines = [(number, _LIST.findall(line)) for number, line in enumerate(read_lines(path), start=1) if line]
    if len(lines) != len(sentences):
        raise InputError(
            f"{source} has {len(sentences):,} sentences but {path} has {len(lines):,} lines of text. "
            "Each needs one line per sentence, and no title."
        )
    examples, widths, tag = [], set(), int(has_tags(sentences))
    for words, (number, lists) in zip(sentences, lines, strict=True):
        if len(lists) - len(words) not in (0, 2):
            raise InputError(
                f"{path}, line {number}: {len(lists)} lists for the {len(words)} tokens in {source.name}. "
                "Give a list such as [0, 1] for each token, and optionally one more at each end."
            )
        values = [_values(text) for text in lists]
        widths |= {*map(len, values)}
        if len(widths) > 1 or 0 in widths:
            raise InputError(
                f"{path}, line {number}: every list must hold only 0 and 1, and be equally long."
            )
        first, kept = (len(lists) - len(words)) // 2, len(words) - tag
        labels = [
            {str(column) for column, on in enumerate(row) if on} for row in values[first : first + kept]
        ]
        examples.append(labelled_example(words[:kept], labels, path, number))
    return examples


@lru_cache(maxsize=1024)  # a file has few different lists
def _values(text: str) -> tuple[bool, ...]:
    """The list's values, or none if one of them is not 0 or 1."""
    values = re.findall(r'[^\s,;"]+', text)
    return tuple(value[0] == "1" for value in values) if set(values) <= {"0", "1", "0.0", "1.0"} else ()
