"""The rule of thumb for calculation pairs: the prompt with the larger number has the larger answer."""

import re

from innerworks.circuits.tasks.formulas import NUMBERS
from innerworks.circuits.tasks.task import Contrast

_SIZES = {word: size for size, word in enumerate(NUMBERS)}
_SIZES |= {"negative": 0, "positive": 1}


def _total(text: str) -> int:
    return sum(int(word) if word.isdigit() else _SIZES.get(word, 0) for word in re.findall(r"\w+", text))


def follows_size_rule(contrast: Contrast) -> bool:
    """Whether the rule is right on two prompts that differ in one number."""
    x, y = contrast
    return (_total(x.prompt) > _total(y.prompt)) == (_total(x.answer) > _total(y.answer))
