"""Tokens for English and Japanese as people write them, which is how SGET publishes its sentences.

Japanese is split into characters. That needs no dictionary, and a sentence still matches exactly when its
text does.
"""

import re

from innerworks.compgen.corpus import Tokens

_JAPANESE = re.compile("[\\u3040-\\u30ff\\u4e00-\\u9fff]")  # kana and kanji
_WORD_OR_MARK = re.compile(r"\w+(?:['’.-]\w+)*|\S")


def is_japanese(text: str) -> bool:
    """Whether the text has any Japanese script."""
    return bool(_JAPANESE.search(text))


def characters(tokens: Tokens) -> Tokens:
    """Each character as a token."""
    return tuple("".join(tokens))


def words_and_marks(tokens: Tokens) -> Tokens:
    """Punctuation as tokens of its own, so that "cake." is not another word than "cake"."""
    return tuple(_WORD_OR_MARK.findall(" ".join(tokens)))
