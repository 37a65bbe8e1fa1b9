"""Calculations beyond the paper's. Most are answered in words, so no number has to be written."""

from collections.abc import Callable, Sequence
from random import Random

from innerworks.circuits.tasks.task import Contrast, Item

_DIGITS = range(1, 10)
_UNKNOWNS = "xyznmk"


def one_changed(
    rng: Random, prompt: str, ranges: Sequence[range], answer: Callable[..., str | None]
) -> Contrast:
    """Two fillings of the prompt that differ in one number and in their answers, which come in sorted order.

    `answer` takes the numbers, and gives None for those that make no question.
    """
    while True:
        first = [rng.choice(numbers) for numbers in ranges]
        second, place = first.copy(), rng.randrange(len(ranges))
        second[place] = rng.choice(ranges[place])
        answers = answer(*first), answer(*second)
        if None not in answers and answers[0] != answers[1]:
            x, y = (Item(prompt.format(*numbers), f" {a}") for numbers, a in zip((first, second), answers, strict=True))
            return (x, y) if x.answer < y.answer else (y, x)


def _than(first: int, second: int) -> str | None:
    return None if first == second else "larger" if first > second else "smaller"


def missing_term(rng: Random, prompt: str = "If {0} + {x} = {1}, then {x} =") -> Contrast:
    """Solve for the unknown of a sum."""
    prompt = prompt.replace("{x}", rng.choice(_UNKNOWNS))
    return one_changed(rng, prompt, [_DIGITS, range(2, 19)], lambda a, b: str(b - a) if b - a in _DIGITS else None)


def parity(rng: Random, prompt: str = "The sum {} + {} is") -> Contrast:
    """Say whether a sum is even."""
    return one_changed(rng, prompt, [range(1, 30), _DIGITS], lambda a, b: "odd" if (a + b) % 2 else "even")


def larger_product(rng: Random, prompt: str = "Compared with {} * {}, {} * {} is") -> Contrast:
    """Say whether the second product is larger than the first."""
    return one_changed(rng, prompt, [_DIGITS] * 4, lambda a, b, c, d: _than(c * d, a * b))


def larger_sum(rng: Random, prompt: str = "Compared with {}, {} + {} is") -> Contrast:
    """Say whether a sum is larger than a number. No term alone is as large as that number."""
    return one_changed(rng, prompt, [range(3, 18), _DIGITS, _DIGITS], lambda n, a, b: _than(a + b, n) if max(a, b) < n else None)


def sign(rng: Random, prompt: str = "The result of {} - {} is") -> Contrast:
    """Say whether a difference is negative."""
    return one_changed(rng, prompt, [range(10, 50)] * 2, lambda a, b: None if a == b else "positive" if a > b else "negative")


def check_sum(rng: Random, prompt: str = "The equation {} + {} = {} is") -> Contrast:
    """Say whether an equation is true."""
    return one_changed(rng, prompt, [_DIGITS, _DIGITS, range(2, 19)], lambda a, b, c: "true" if a + b == c else "false")


def missing_operator(rng: Random, prompt: str = "To get {2} from {0} and {1}, you") -> Contrast:
    """Name the operation that gives a result."""

    def operation(a: int, b: int, result: int) -> str | None:
        names = [name for name, value in (("add", a + b), ("subtract", a - b), ("multiply", a * b)) if value == result]
        return names[0] if len(names) == 1 else None

    return one_changed(rng, prompt, [range(2, 21), range(2, 10), range(1, 100)], operation)
