"""Calculations that are no three-term formula: short questions, and model-written word problems.

Three of the questions are answered in words, so that no number has to be written.
"""

from collections.abc import Callable, Sequence
from operator import add, mul, sub
from random import Random
from typing import NamedTuple

from innerworks.circuits.tasks.task import Contrast, Item

_DIGITS = range(1, 10)
_UNKNOWNS = "xyznmk"


def _one_changed(
    rng: Random, prompt: str, ranges: Sequence[range], answer: Callable[..., str | None]
) -> Contrast:
    """Two fillings of the prompt that differ in one number and in their answers, which come in sorted order.

    `answer` takes the numbers, and gives None for those that make no question.
    """
    while True:
        first = [rng.choice(numbers) for numbers in ranges]
        second, place = first.copy(), rng.randrange(len(ranges))
        second[place] = rng.choice(ranges[place])
        x, y = (Item(prompt.format(*numbers), f" {answer(*numbers)}") for numbers in (first, second))
        if None not in (answer(*first), answer(*second)) and x.answer != y.answer:
            return (x, y) if x.answer < y.answer else (y, x)


def missing_term(rng: Random, prompt: str = "If {0} + {x} = {1}, then {x} =") -> Contrast:
    """Solve for the unknown of a sum."""
    prompt = prompt.replace("{x}", rng.choice(_UNKNOWNS))
    return _one_changed(
        rng, prompt, [_DIGITS, range(2, 19)], lambda a, b: str(b - a) if b - a in _DIGITS else None
    )


def sign(rng: Random, prompt: str = "{} - {} is") -> Contrast:
    """Say whether a difference is negative."""
    return _one_changed(
        rng, prompt, [range(10, 50)] * 2, lambda a, b: None if a == b else "positive" if a > b else "negative"
    )


def check_sum(rng: Random, prompt: str = "{} + {} = {} is") -> Contrast:
    """Say whether an equation is true."""
    return _one_changed(
        rng, prompt, [_DIGITS, _DIGITS, range(2, 19)], lambda a, b, c: "true" if a + b == c else "false"
    )


def divisible(rng: Random, prompt: str = "Is {} divisible by {}?") -> Contrast:
    """Say whether a division leaves nothing over."""
    return _one_changed(rng, prompt, [range(10, 60), range(2, 10)], lambda a, b: "no" if a % b else "yes")


_NAMES = ("Tom", "Anna", "Ben", "Mary", "Sam", "Lucy", "Jack", "Emma", "Paul", "Kate")
THINGS = ("apples", "pens", "books", "coins", "eggs", "cards", "shells", "stamps", "toys", "cookies")
_FRAME = "Q: {} A: The answer is"


class _Story(NamedTuple):
    solve: Callable[..., int]
    told: str
    retold: str


_ONE_OPERATION = (
    _Story(
        add,
        "{name} has {a} {things} and buys {b} more. How many in all?",
        "{name} owns {a} {things} and gets {b} more. What is the total?",
    ),
    _Story(
        add,
        "{name} found {a} {things} and then {b} more. How many in all?",
        "{name} took {a} {things}, then another {b}. What is the total?",
    ),
    _Story(
        sub,
        "{name} has {a} {things} and loses {b}. How many are left?",
        "{name} owns {a} {things} and drops {b}. What remains?",
    ),
    _Story(
        sub,
        "{name} had {a} {things} and sold {b}. How many are left?",
        "{name} held {a} {things} and gave away {b}. What remains?",
    ),
    _Story(
        mul,
        "{name} has {a} bags of {b} {things}. How many {things} in all?",
        "{name} fills {a} boxes with {b} {things} each. What is the total?",
    ),
)
# Each opens with a number that does not matter, and has a subtraction for pairs against the size rule.
_TWO_OPERATIONS = (
    _Story(
        lambda a, b, c: a + b - c,
        "{name} is {idle} and has {a} {things}, buys {b} and loses {c}. How many are left?",
        "At age {idle}, {name} owns {a} {things}, gets {b} and drops {c}. What remains?",
    ),
    _Story(
        lambda a, b, c: a - b + c,
        "{name} is {idle} and has {a} {things}, sells {b} and finds {c}. How many are left?",
        "At age {idle}, {name} owns {a} {things}, drops {b} and wins {c}. What remains?",
    ),
    _Story(
        lambda a, b, c: a - b - c,
        "In room {idle}, {name} has {a} {things}, sells {b} and loses {c}. How many are left?",
        "On day {idle}, {name} owns {a} {things}, gives away {b} and drops {c}. What remains?",
    ),
    _Story(
        lambda a, b, c: a * b - c,
        "In room {idle}, {name} has {a} bags of {b} {things} and loses {c}. How many are left?",
        "On day {idle}, {name} fills {a} boxes with {b} {things} each and drops {c}. What remains?",
    ),
)


def question(text: str, answer: object, frame: str = _FRAME) -> Item:
    """A word problem, by default in the paper's frame."""
    return Item(frame.format(text), f" {answer}")


def _two_numbers(rng: Random, solve: Callable[..., int]) -> list[tuple[int, ...]]:
    while True:
        a, b, other = rng.choices(range(2, 10), k=3)
        numbers: list[tuple[int, ...]] = [(a, b), rng.choice([(other, b), (a, other)])]
        if numbers[0] != numbers[1] and all(1 <= solve(*both) <= 9 for both in numbers):
            return numbers


def _three_numbers(rng: Random, solve: Callable[..., int]) -> list[tuple[int, ...]]:
    """Nobody gives away more than they have: the first step's result is a digit too."""
    while True:
        first = [rng.randint(2, 9), rng.randint(1, 9), rng.randint(1, 9)]
        second, place = first.copy(), rng.randrange(3)
        second[place] = rng.randint(1 if place else 2, 9)
        steps = [solve(a, b, last) for a, b, c in (first, second) for last in (0, c)]
        if first != second and all(1 <= step <= 9 for step in steps):
            return [tuple(first), tuple(second)]


def word_problem(rng: Random, operations: int = 1, retold: bool = False) -> Contrast:
    """One story twice, with one of the numbers that matter changed."""
    story = rng.choice(_ONE_OPERATION if operations == 1 else _TWO_OPERATIONS)
    words: dict[str, object] = {"name": rng.choice(_NAMES), "things": rng.choice(THINGS)}
    if operations > 1:
        words["idle"] = rng.randint(4, 9)
    text, frame = (story.retold, "{} Answer:") if retold else (story.told, _FRAME)
    return tuple(
        question(text.format(**dict(zip("abc", drawn, strict=False)), **words), story.solve(*drawn), frame)
        for drawn in (_two_numbers if operations == 1 else _three_numbers)(rng, story.solve)
    )
