"""Fonts for what Matplotlib's own cannot draw, such as a task with a Japanese name."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


@cache
def _characters(file: str) -> frozenset[str]:
    """Empty for a font that cannot be read, or cannot be scaled."""
    try:
        font = FT2Font(file)
    except (OSError, RuntimeError):
        return frozenset()
    return frozenset(map(chr, font.get_charmap())) if font.scalable else frozenset()


@cache
def _installed() -> list[str]:
    """Asks the system, since Matplotlib's own list misses what was installed after its first use."""
    return sorted(font_manager.findSystemFonts(), key=lambda file: ("bold" in file.lower(), file))


@cache
def _family(file: str) -> str:
    font_manager.fontManager.addfont(file)
    return FT2Font(file).family_name


@cache
def _say_that_none_is_installed() -> None:
    """Cached, so that it is said once."""
    warnings.warn(
        "No installed font has all the characters of the names in the figures, so PNG files show boxes for "
        "them. Install one, such as Noto Sans CJK for Japanese, and run `innerworks report` on the results.",
        stacklevel=1,
    )


def _not_about_weight(record: logging.LogRecord) -> bool:
    """Many such fonts have no bold, and their one weight will do."""
    return "font weight" not in record.getMessage()


@contextmanager
def fonts_for(fig: Figure) -> Iterator[None]:
    """While `fig` is drawn, its texts fall back on installed fonts that have their characters."""
    texts = fig.findobj(Text)
    lacking = {character for text in texts for character in text.get_text() if character != "\n"}
    lacking -= _characters(str(font_manager.findfont(font_manager.FontProperties())))
    families = []
    while lacking:
        best = max(_installed(), key=lambda file: len(lacking & _characters(file)), default=None)
        if best is None or not lacking & _characters(best):
            _say_that_none_is_installed()
            break
        families.append(_family(best))
        lacking -= _characters(best)
    for text in texts if families else ():
        text.set_fontfamily([*text.get_fontfamily(), *families])
    logger = logging.getLogger(font_manager.__name__)
    logger.addFilter(_not_about_weight)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            yield
    finally:
        logger.removeFilter(_not_about_weight)
