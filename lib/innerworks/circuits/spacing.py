"""Whether a space belongs between a prompt and an answer that is written without one.

Spreadsheets and CSV writers trim the space that starts most answers, and a token without its space is another
token. So a space is restored wherever running text would have one.
"""

import re
from typing import NamedTuple

# Thai to Myanmar, Khmer, CJK punctuation with kana, Han, and full-width forms. Korean has spaces.
_UNSPACED = (
    "[\u0e00-\u109f\u1780-\u17ff\u3000-\u312f\u3400-\u9fff\uf900-\ufaff\uff00-\uff9f\U00020000-\U0003ffff]"
)
_OPERATOR = "[=+*<>^×÷→]"


class Gap(NamedTuple):
    """What goes before the answer."""

    text: str
    is_open: bool = False
    """Whether the other choice is as plausible, so that the user should hear of this one."""


# How the prompt ends, how the answer starts, and the gap. The first rule that fits decides.
_RULES = [
    (re.compile(rf"(?:{ending})\Z"), re.compile(start), gap)
    for ending, start, gap in (
        (r"""[\s(\[{\-/$“‘]|(^|\s)["']""", "", Gap("")),
        ("", r"[.,;:!?%)\]}'’”]", Gap("")),
        (_UNSPACED, "", Gap("")),
        (rf"{_UNSPACED}\S*", _UNSPACED, Gap("")),  # a digit or a Latin name within such a text
        (r"\d \d+", r"\d", Gap(" ", is_open=True)),  # a row of numbers
        (r"\d", r"\d", Gap("")),  # the rest of a number
        (r"\d[.:]|\d,\d+,", r"\d", Gap("", is_open=True)),  # decimals, minutes, or a row without spaces
        (rf"\s-?{_OPERATOR}+", "", Gap(" ", is_open=True)),  # an operator is spaced alike on both sides
        (_OPERATOR, "", Gap("", is_open=True)),
    )
]


def gap_between(prompt: str, answer: str) -> Gap:
    """Decide whether a space goes between this prompt and this answer."""
    if answer[:1].isspace():
        return Gap("")
    ending = prompt[-40:]
    return next((gap for end, start, gap in _RULES if end.search(ending) and start.match(answer)), Gap(" "))
