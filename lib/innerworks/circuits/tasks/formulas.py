"""The five tasks on three-term formulas."""

from collections.abc import Sequence
from functools import partial
from random import Random
from typing import NamedTuple

from innerworks.circuits.tasks.task import Contrast, Item, Wording

NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_OPERATORS = {"+": "plus", "-": "minus", "*": "times"}
_DIGITS = range(1, 10)


def _apply(left: int, operator: str, right: int) -> int:
    return {"+": left + right, "-": left - right, "*": left * right}[operator]


class _Formula(NamedTuple):
    """Three digits and the two operators between them."""

    a: int
    first: str
    b: int
    second: str
    c: int

    @property
    def binds_right(self) -> bool:
        """Whether the second operator is applied first."""
        return self.second == "*" and self.first != "*"

    @property
    def value(self) -> int:
        """The formula's result, with multiplication before addition and subtraction."""
        if self.binds_right:
            return _apply(self.a, self.first, self.b * self.c)
        return _apply(_apply(self.a, self.first, self.b), self.second, self.c)

    @property
    def digits(self) -> str:
        """The formula in digits, as in `2 * 1 + 3`."""
        return " ".join(map(str, self))

    @property
    def words(self) -> str:
        """The formula in words, as in `two times one plus three`."""
        return " ".join(NUMBERS[part] if isinstance(part, int) else _OPERATORS[part] for part in self)

    @property
    def bracketed(self) -> str:
        """The formula with brackets, as in `(2 * 1) + 3`."""
        return ("{} {} ({} {} {})" if self.binds_right else "({} {} {}) {} {}").format(*self)


def _differing_in(rng: Random, operands: Sequence[str], largest: int) -> tuple[_Formula, _Formula]:
    """Two formulas that differ in one operand and in their values, natural numbers up to `largest`."""
    while True:
        a, b, c = rng.choices(_DIGITS, k=3)
        first, second = rng.choices(list(_OPERATORS), k=2)
        formula = _Formula(a, first, b, second, c)
        other = formula._replace(**{rng.choice(operands): rng.choice(_DIGITS)})  # type: ignore[arg-type]
        if formula.value != other.value and all(1 <= f.value <= largest for f in (formula, other)):
            return formula, other


def arithmetic(rng: Random, prompt: str = "The answer to '{} =' is") -> Contrast:
    """Calculate a formula in digits. Answers are one digit, and so one token."""
    return tuple(Item(prompt.format(f.digits), f" {f.value}") for f in _differing_in(rng, "abc", 9))


def arithmetic_words(rng: Random, prompt: str = "The answer to '{} equals' is") -> Contrast:
    """Calculate a formula in words."""
    return tuple(Item(prompt.format(f.words), f" {NUMBERS[f.value]}") for f in _differing_in(rng, "abc", 9))


def spell_out(rng: Random, prompt: str = "The spellout version '{} =' is") -> Contrast:
    """Put a formula into words. The first operand differs, since the answer's first token is scored."""
    return tuple(Item(prompt.format(f.digits), f" {f.words}") for f in _differing_in(rng, "a", 99))


def to_formula(rng: Random, prompt: str = "The numerical formula for '{}' is") -> Contrast:
    """Put words into a formula. The first operand differs, as in `spell_out`."""
    return tuple(Item(prompt.format(f.words), f" {f.digits}") for f in _differing_in(rng, "a", 99))


def formula_bracketing(rng: Random, prompt: str = "The bracketed form of '{}' is") -> Contrast:
    """Bracket the product, which comes first in one formula and second in the other."""
    while True:
        a, b, c = rng.choices(_DIGITS, k=3)
        formulas = _Formula(a, "*", b, rng.choice("+-"), c), _Formula(a, rng.choice("+-"), b, "*", c)
        if all(f.value >= 1 for f in formulas):
            return tuple(Item(prompt.format(f.digits), f" {f.bracketed}") for f in formulas)


# Small models are near chance on the paper's wording, even with worked examples. This one was chosen among
# nine on competence alone, on other pairs than the study's.
BRACKETING_FEW_SHOT = Wording(
    instruction="Put brackets around the multiplication.",
    first_examples=(
        Item("4 + 2 * 7 =", " 4 + (2 * 7)"),
        Item("4 * 2 + 7 =", " (4 * 2) + 7"),
        Item("6 + 9 * 2 =", " 6 + (9 * 2)"),
    ),
    draw=partial(formula_bracketing, prompt="{} ="),
)
BRACKETING_SECOND = Wording(
    instruction="Show with parentheses which operation comes first.",
    first_examples=(
        Item("3 + 5 * 8 becomes", " 3 + (5 * 8)"),
        Item("3 * 5 + 8 becomes", " (3 * 5) + 8"),
        Item("7 + 2 * 6 becomes", " 7 + (2 * 6)"),
    ),
    draw=partial(formula_bracketing, prompt="{} becomes"),
)
