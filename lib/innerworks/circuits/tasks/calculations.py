"""Calculations beyond the paper's. All but one are answered in words, so that no number has to be written."""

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
            x, y = (
                Item(prompt.format(*numbers), f" {a}")
                for numbers, a in zip((first, second), answers, strict=True)
            )
            return (x, y) if x.answer < y.answer else (y, x)


def missing_term(rng: Random, prompt: str = "If {0} + {x} = {1}, then {x} =") -> Contrast:
    """Solve for the unknown of a sum."""
    prompt = prompt.replace("{x}", rng.choice(_UNKNOWNS))
    return one_changed(
        rng, prompt, [_DIGITS, range(2, 19)], lambda a, b: str(b - a) if b - a in _DIGITS else None
    )


def sign(rng: Random, prompt: str = "{} - {} is") -> Contrast:
    """Say whether a difference is negative."""
    return one_changed(
        rng, prompt, [range(10, 50)] * 2, lambda a, b: None if a == b else "positive" if a > b else "negative"
    )


def check_sum(rng: Random, prompt: str = "{} + {} = {} is") -> Contrast:
    """Say whether an equation is true."""
    return one_changed(
        rng, prompt, [_DIGITS, _DIGITS, range(2, 19)], lambda a, b, c: "true" if a + b == c else "false"
    )


def divisible(rng: Random, prompt: str = "Is {} divisible by {}?") -> Contrast:
    """Say whether a division leaves nothing over."""
    return one_changed(rng, prompt, [range(10, 60), range(2, 10)], lambda a, b: "no" if a % b else "yes")
