"""The exact test of one property of the tasks, with another held fixed.

Tasks are marked if they have the first property, and lie in strata by the second. The statistic is the mean
overlap among marked tasks, less their mean overlap with the others. If the mark does not matter, every way
to deal the marks anew within the strata is as likely as the real one to give the largest statistic.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

LEVEL = 0.05
_TIE = 1e-12


@dataclass(frozen=True)
class Relabellings:
    """Every way to deal the marks."""

    tasks: list[int]
    """Those that take part, by their rows in a matrix. A stratum of only one kind tells nothing."""
    marks: NDArray
    """[ways, tasks] of 0 and 1. The real one comes first."""

    @classmethod
    def of(cls, marked: dict[int, bool], strata: dict[int, Hashable]) -> "Relabellings":
        """From each task's mark and stratum."""
        tasks: list[int] = []
        choices = []
        for stratum in dict.fromkeys(strata.values()):
            # Marked tasks go first, so that the first combination is the real one.
            members = sorted((t for t in marked if strata[t] == stratum), key=lambda t: not marked[t])
            if 0 < (count := sum(marked[t] for t in members)) < len(members):
                choices.append(combinations(range(len(tasks), len(tasks) + len(members)), count))
                tasks += members
        chosen = np.array([sum(parts, ()) for parts in product(*choices)], dtype=int)
        marks = np.zeros((len(chosen), len(tasks)))
        np.put_along_axis(marks, chosen, 1, axis=1)
        return cls(tasks, marks)

    @property
    def marked(self) -> int:
        """How many tasks are."""
        return int(self.marks[0].sum())

    @property
    def can_reject(self) -> bool:
        """Whether there is overlap among marked tasks to speak of, and p can reach the level."""
        return self.marked > 1 and 1 / len(self.marks) <= LEVEL

    def means(self, matrix: NDArray) -> tuple[NDArray, NDArray]:
        """[ways] twice: the mean among marked tasks, and that between them and the others."""
        cells = np.where(np.eye(len(self.tasks), dtype=bool), 0, matrix[np.ix_(self.tasks, self.tasks)])
        sums, others = self.marks @ (cells + cells.T) / 2, len(self.tasks) - self.marked
        within = (sums * self.marks).sum(1) / (self.marked * (self.marked - 1))
        return within, (sums * (1 - self.marks)).sum(1) / (self.marked * others)

    def _gain(self, real: int) -> NDArray:
        """[ways]: what each statistic gains if the cells among the tasks that way `real` marks rise by 1."""
        shared, marked = self.marks @ self.marks[real], self.marked
        within = shared * (shared - 1) / (marked * (marked - 1))
        return within - shared * (marked - shared) / (marked * (len(self.tasks) - marked))

    def test(self, matrix: NDArray, margin: float) -> dict[str, float]:
        """The effect is how much higher cells are for lying among marked tasks.

        Returns its estimate, its exact 90% interval, `p` against an effect of 0 or less, and `p_margin`
        against one of `margin` or more.
        """
        within, between = self.means(matrix)
        statistic, ways = within - between, len(self.marks)
        # For each other way, the effect whose removal would make it tie with the real one.
        ties = np.sort((statistic[0] - statistic[1:]) / (1 - self._gain(0)[1:]))
        beyond = math.floor(LEVEL * ways)
        return {
            "within": within[0],
            "between": between[0],
            "effect": float(np.median(ties)),
            "low": ties[beyond - 1] if beyond else math.nan,
            "high": ties[-beyond] if beyond else math.nan,
            "p": (1 + np.sum(ties <= _TIE)) / ways,
            "p_margin": (1 + np.sum(ties >= margin - _TIE)) / ways,
        }

    def power(self, matrix: NDArray, effects: Sequence[float], trials: int, seed: int) -> list[float]:
        """How often the test finds each effect, when it is planted in this matrix under random marks."""
        statistic, found = np.subtract(*self.means(matrix)), np.zeros(len(effects))
        for real in np.random.default_rng(seed).integers(len(self.marks), size=trials):
            planted = statistic + np.outer(effects, self._gain(real))
            found += np.mean(planted >= planted[:, real, None] - _TIE, axis=1) <= LEVEL
        return (found / trials).tolist()
