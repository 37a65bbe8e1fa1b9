"""Minimal pairs as text, and their alignment to a tokenizer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

from innerworks.circuits import messages
from innerworks.core.errors import InputError

Answer = tuple[str | int, ...]
"""One answer or a set of them. Integers are token ids."""

FirstToken = int | None | Literal["default"]
"""The id that goes before every prompt, or None for nothing."""

MAX_PROMPT_TOKENS = 4096
_MAX_PROMPT_CHARACTERS = 32 * MAX_PROMPT_TOKENS  # checked first, as tokenizing a huge prompt is slow


@dataclass(frozen=True, init=False)
class Pair:
    """Two prompts of equal token length. `correct` follows the clean one, `incorrect` the corrupted one."""

    clean: str
    corrupted: str
    correct: Answer
    incorrect: Answer
    origin: str = field(compare=False)
    """Where the pair came from, for messages."""
    tokenizer: str | None
    """The hub id or folder of the tokenizer that made any token ids."""
    verbatim: bool
    """Whether to take answers exactly as written, without restoring a leading space."""

    def __init__(
        self,
        clean: str,
        corrupted: str,
        correct: str | int | Sequence[str | int],
        incorrect: str | int | Sequence[str | int],
        origin: str = "",
        tokenizer: str | None = None,
        verbatim: bool = False,
    ) -> None:
        answers = [(a,) if isinstance(a, str | int) else tuple(a) for a in (correct, incorrect)]
        values = (clean, corrupted, *answers, origin, tokenizer, verbatim)
        for name, value in zip(self.__dataclass_fields__, values, strict=True):
            object.__setattr__(self, name, value)  # the one way to fill in a frozen dataclass


@dataclass(frozen=True)
class AlignedPair:
    """A pair as token ids. The metric is read at the last position."""

    clean: tuple[int, ...]
    corrupted: tuple[int, ...]
    correct: tuple[int, ...]
    incorrect: tuple[int, ...]

    @cached_property
    def start(self) -> int:
        """The first position at which the prompts differ."""
        return common_length([self.clean, self.corrupted])


def common_length(sequences: Sequence[Sequence[int]]) -> int:
    """The length of the longest prefix that all sequences share."""
    # What the first and the last in sorted order share, all between them share too.
    first, last = min(map(tuple, sequences)), max(map(tuple, sequences))
    return next((i for i, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))


def _encode(tokenizer: Any, text: str) -> list[int]:
    return tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]


@cache
def _vocabulary(name: str) -> dict[int, str]:
    from transformers import AutoTokenizer

    try:
        tokenizer: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise messages.no_such_tokenizer(name, error) from error
    return {token_id: token for token, token_id in tokenizer.get_vocab().items()}


def _checked_id(pair: Pair, token_id: int, tokenizer: Any) -> int:
    """An id says nothing of its tokenizer, and any small number is some token. So the maker must be named."""
    if not 0 <= token_id < len(tokenizer):
        raise messages.id_out_of_range(token_id, tokenizer)
    if pair.tokenizer is None:
        raise messages.id_without_tokenizer(token_id, tokenizer)
    if pair.tokenizer != tokenizer.name_or_path:
        ours, theirs = tokenizer.convert_ids_to_tokens(token_id), _vocabulary(pair.tokenizer).get(token_id)
        if theirs != ours:
            raise messages.id_of_another_token(token_id, pair.tokenizer, theirs, ours)
    return token_id


def _continuation(tokenizer: Any, before: str, ids: list[int], text: str) -> list[int]:
    """The tokens of `text` where it follows `before`, whose tokens are `ids`. Empty if the two merge."""
    together = _encode(tokenizer, before + text)
    return together[len(ids) :] if together[: len(ids)] == ids else []


def _answer_tokens(pair: Pair, answer: str | int, prompt: list[int], tokenizer: Any) -> list[int]:
    if not isinstance(answer, str):
        return [_checked_id(pair, answer, tokenizer)]
    if not answer:
        raise messages.empty_answer()
    if not pair.verbatim:
        answer = gap_between(pair.clean, answer).text + answer
    # In context, since SentencePiece tokenizers put a space before a text that stands alone.
    if ids := _continuation(tokenizer, pair.clean, prompt, answer):
        return ids
    together = _encode(tokenizer, pair.clean + answer)
    if pair.clean.endswith(" ") and not pair.verbatim:
        raise messages.trailing_space(tokenizer, together)
    # The answer merges with the prompt's last token. Find it a context that it does not merge with.
    for before in ("", "\n", "."):
        ids = _continuation(tokenizer, before, _encode(tokenizer, before), answer)
        if ids and tokenizer.decode(prompt + ids) == tokenizer.decode(together):
            return ids
    raise messages.merging_answer(tokenizer, answer, together)


def default_first_token(tokenizer: Any, config: Any = None) -> int | None:
    """The tokenizer's BOS, else the model's, else EOS.

    Models park unused attention on the first position. If the prompts differed there, so would every head.
    """
    found = (tokenizer.bos_token_id, getattr(config, "bos_token_id", None), tokenizer.eos_token_id)
    return next((token for token in found if token is not None), None)


def _opening(tokenizer: Any, first: FirstToken, clean: list[int], corrupted: list[int]) -> list[int]:
    """The first token, unless the prompts bring it or, for want of a BOS, a chat template's opening."""
    token = default_first_token(tokenizer) if first == "default" else first
    if token is None:
        return []
    if clean[0] != corrupted[0]:
        return [token]
    is_marker = tokenizer.bos_token_id is None and not tokenizer.decode(clean[:1], skip_special_tokens=True)
    return [] if clean[0] == token or is_marker else [token]


def align_pair(
    pair: Pair, tokenizer: Any, max_tokens: int = MAX_PROMPT_TOKENS, first: FirstToken = "default"
) -> AlignedPair:
    """Tokenize a pair. Tokens that all answers start with join the prompts, and the next ones are scored."""
    if max(len(pair.clean), len(pair.corrupted)) > _MAX_PROMPT_CHARACTERS:
        raise messages.too_long(max_tokens)
    clean, corrupted = _encode(tokenizer, pair.clean), _encode(tokenizer, pair.corrupted)
    if len(clean) != len(corrupted):
        raise messages.unequal_prompts(tokenizer, clean, corrupted)
    if clean == corrupted:
        raise messages.same_prompts(tokenizer, clean)
    if not pair.correct or not pair.incorrect:
        raise messages.empty_set()

    sides = [
        [_answer_tokens(pair, answer, clean, tokenizer) for answer in side]
        for side in (pair.correct, pair.incorrect)
    ]
    answers = sides[0] + sides[1]
    shared = common_length(answers)
    if any(ids in sides[1] for ids in sides[0]):
        raise messages.same_answers(tokenizer, sides)
    # -1 stands for an answer that ends with the shared tokens, and so has none of its own to score.
    correct, incorrect = ({ids[shared] if len(ids) > shared else -1 for ids in side} for side in sides)
    if -1 in correct | incorrect or correct & incorrect:
        raise messages.no_telling_token(tokenizer, sides)

    written = pair.correct + pair.incorrect  # GPT-2's unknown token is also its EOS, which may be meant
    if tokenizer.unk_token_id in correct | incorrect and not any(
        not isinstance(answer, str) or tokenizer.unk_token in answer for answer in written
    ):
        raise messages.unknown_answer(tokenizer, sides)

    opening = _opening(tokenizer, first, clean, corrupted)
    prompts = [(*opening, *ids, *answers[0][:shared]) for ids in (clean, corrupted)]
    if len(prompts[0]) > max_tokens:
        raise messages.too_long(max_tokens)
    return AlignedPair(prompts[0], prompts[1], tuple(sorted(correct)), tuple(sorted(incorrect)))


def _tell_open_gap(pairs: Sequence[Pair]) -> None:
    for pair in pairs:
        for answer in () if pair.verbatim else pair.correct[:1]:
            if isinstance(answer, str) and (gap := gap_between(pair.clean, answer)).is_open:
                messages.warn_open_gap(pair.origin, pair.clean, gap.text, answer)
                return


def align(
    pairs: Sequence[Pair], tokenizer: Any, max_tokens: int = MAX_PROMPT_TOKENS, first: FirstToken = "default"
) -> list[AlignedPair]:
    """Tokenize all pairs, or name the ones that cannot be used. None is ever dropped."""
    if not pairs:
        raise messages.no_pairs()
    aligned, problems = [], []
    for number, pair in enumerate(pairs, start=1):
        try:
            aligned.append(align_pair(pair, tokenizer, max_tokens, first))
        except InputError as error:
            problems.append((number, pair.origin, error))
            if len(problems) == messages.PROBLEMS_SHOWN:
                break
    if problems:
        raise messages.unusable_pairs(problems, len(pairs))
    _tell_open_gap(pairs)
    return aligned


# MERGED Whether a space belongs between a prompt and an answer that is written without one.
#
# Spreadsheets and CSV writers trim the space that starts most answers, and a token without its space is another
# token. So a space is restored wherever running text would have one.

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
    """A space or nothing."""
    if answer[:1].isspace():
        return Gap("")
    ending = prompt[-40:]
    return next((gap for end, start, gap in _RULES if end.search(ending) and start.match(answer)), Gap(" "))
