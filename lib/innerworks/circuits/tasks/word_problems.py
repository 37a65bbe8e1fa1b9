"""Generated word problems: one operation, with an answer of one digit. The templates are model-written."""

from collections.abc import Callable
from operator import add, mul, sub
from random import Random

from innerworks.circuits.tasks.task import Contrast, Item

_NAMES = ("Tom", "Anna", "Ben", "Mary", "Sam", "Lucy", "Jack", "Emma", "Paul", "Kate")
_THINGS = ("apples", "pens", "books", "coins", "eggs", "cards", "shells", "stamps", "toys", "cookies")
_TEMPLATES: tuple[tuple[str, Callable[[int, int], int]], ...] = (
    ("{name} has {a} {things} and buys {b} more. How many in all?", add),
    ("{name} found {a} {things} and then {b} more. How many in all?", add),
    ("{name} has {a} {things} and loses {b}. How many are left?", sub),
    ("{name} had {a} {things} and sold {b}. How many are left?", sub),
    ("{name} has {a} bags of {b} {things}. How many {things} in all?", mul),
)


def question(text: str, answer: object) -> Item:
    """A word problem in the paper's frame."""
    return Item(f"Q: {text} A: The answer is", f" {answer}")


def word_problem(rng: Random) -> Contrast:
    """One story twice, with one of its two numbers changed."""
    template, solve = rng.choice(_TEMPLATES)
    words = {"name": rng.choice(_NAMES), "things": rng.choice(_THINGS)}
    while True:
        a, b, other = rng.choices(range(2, 10), k=3)
        numbers = [(a, b), rng.choice([(other, b), (a, other)])]
        if numbers[0] != numbers[1] and all(1 <= solve(*both) <= 9 for both in numbers):
            x, y = (question(template.format(a=a, b=b, **words), solve(a, b)) for a, b in numbers)
            return x, y
