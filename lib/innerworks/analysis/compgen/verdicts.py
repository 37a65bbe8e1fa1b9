"""The one rule by which every claim of `claims.py` is judged.

A measure, be it a claim's or a control's, gets a 90% interval. It is met if the interval lies wholly on its
side of its bound, and missed if wholly on the other: each a one-sided test at 5%. A claim holds if its
measure is met and fails if it is missed, but only where every control and premise is met. It does not apply
if a premise is missed. All else cannot be told.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from scipy.special import ndtri, stdtrit

from innerworks.analysis.compgen.claims import EARLY, Claim, Curve, Measure, Score, Term, claims_about
from innerworks.compgen.study.layout import BASE, FINAL, MISSED

CONFIDENCE = 0.95
HOLDS, FAILS, UNTOLD, MOOT = "holds", "fails", "cannot be told", "does not apply"
COLUMNS = "claim text task pattern verdict measure published ours deviation low high seeds control reason"


@dataclass(frozen=True)
class Estimate:
    """A measure's mean over seeds, their standard deviation (NaN for one), and the interval of the mean."""

    ours: float
    deviation: float
    low: float
    high: float
    seeds: int

    def meets(self, measure: Measure) -> bool | None:
        """Tell whether the interval lies on the measure's side of its bound: None if it spans the bound."""
        if self.low <= measure.bound <= self.high:
            return None
        return bool(self.low > measure.bound) == measure.above


def _sampling_error(rows: pd.DataFrame) -> float:
    """The binomial error of a score, as a share. That of a curve's mean is at most its points' mean error."""
    points = rows.groupby("step") if "step" in rows else rows.groupby(lambda seed: 0)
    # Agresti and Coull's two added successes and failures keep a score of 0 from being certain.
    count = points["sentences"].min() + 4
    share = (points["percent"].mean() / 100 * (count - 4) + 2) / count
    return float(((share * (1 - share) / count) ** 0.5).mean())


def estimate(terms: list[tuple[float, pd.DataFrame]]) -> Estimate:
    """Estimate a weighted sum of scores, whose rows have the seed as index, `percent` and `sentences`.

    A curve has a row for each `step` of each seed, and counts by its mean. Two errors add in square:
    Student's over the seeds, and the binomial one of the sentences. The seeds share their sentences, so more
    seeds do not shrink the second. One seed has the second alone.
    """
    by_seed = [weight * rows["percent"].groupby(level=0).mean() for weight, rows in terms]
    values = pd.concat(by_seed, axis=1).sum(axis=1)
    variance = sum((weight * _sampling_error(rows)) ** 2 for weight, rows in terms)
    seeds, mean, deviation = len(values), values.mean(), values.std()
    of_seeds = stdtrit(seeds - 1, CONFIDENCE) * deviation / math.sqrt(seeds) if seeds > 1 else 0.0
    half = math.hypot(of_seeds, 100 * ndtri(CONFIDENCE) * math.sqrt(variance))
    return Estimate(mean, deviation, mean - half, mean + half, seeds)


class _Scores:
    """What a run measured for one task and pattern."""

    def __init__(self, tables: Mapping[str, pd.DataFrame], task: str, pattern: str) -> None:
        self.pattern = pattern
        self.tables = {name: table[table["task"] == task] for name, table in tables.items()}
        self.accuracy = self.tables["accuracy"]
        self.early = min((at for at in self.accuracy["progress"] if EARLY <= at < FINAL), default=math.nan)

    def of(self, term: Term) -> pd.DataFrame:
        """The rows that `estimate` takes; none if the run did not measure it."""
        if isinstance(term, Score):
            return self._score(term)
        if isinstance(term, Curve):
            keys = {"pattern": self.pattern, "rule": "right", "method": "mean", "group": MISSED}
            rows = self._rows("twins", keys | vars(term))
            rows = rows[rows["step"] > 0] if len(rows) else rows
        else:
            rows = self._rows("twin_proofs", vars(term) | {"split": term.split.format(pattern=self.pattern)})
        return rows if rows.empty else rows.rename(columns={"exact_match": "percent"}).set_index("seed")

    def _rows(self, name: str, keys: Mapping[str, str]) -> pd.DataFrame:
        if (table := self.tables.get(name)) is None:
            return pd.DataFrame()
        return table[table[list(keys)].eq(pd.Series(keys)).all(axis="columns")]

    def _score(self, score: Score) -> pd.DataFrame:
        if score.erased:
            rows = self._rows("scrubbing", {"pattern": self.pattern}).rename(columns={score.split: "percent"})
            rows = rows[(rows["concept"] == score.erased) & (rows["method"] == score.method)]
        else:
            rows = self.accuracy.rename(columns={"exact_match": "percent"})
            split = "test" if score.split == "test" else f"{self.pattern}.{score.split}"
            rows = rows[
                (rows["split"] == split) & ((rows["pattern"] == self.pattern) | (score.model == BASE))
            ]
        at = self.early if score.early else FINAL
        return rows[(rows["model"] == score.model) & (rows["progress"] == at)].set_index("seed")

    def estimate(self, measure: Measure) -> Estimate | None:
        """None if a score is missing."""
        terms = [(weight, self.of(score)) for score, weight in measure.weights.items()]
        return None if any(rows.empty for _, rows in terms) else estimate(terms)


def _obstacle(measure: Measure, found: Estimate | None, *, control: bool) -> str | None:
    """What keeps this measure from giving a verdict, if anything."""
    if found is None:
        return f"{measure.name} was not measured"
    if (met := found.meets(measure)) is None:
        return f"{measure.name} is too near {measure.bound:g}"
    if control and not met:
        return f"{measure.name} is {'below' if measure.above else 'above'} {measure.bound:g}"
    return None


def _judge(claim: Claim, scores: _Scores) -> dict[str, Any]:
    found = scores.estimate(claim.measure)
    premises = [(premise, scores.estimate(premise)) for premise in claim.premises]
    controls = premises + [(control, scores.estimate(control)) for control in claim.controls]
    obstacles = [_obstacle(*control, control=True) for control in controls]
    obstacles.append(_obstacle(claim.measure, found, control=False))
    verdict = UNTOLD
    if false := [(premise, value) for premise, value in premises if value and value.meets(premise) is False]:
        verdict, obstacles = MOOT, [_obstacle(*premise, control=True) for premise in false]
    elif found and not any(obstacles):
        verdict = HOLDS if found.meets(claim.measure) else FAILS
    return {
        "claim": claim.number,
        "text": claim.text,
        "verdict": verdict,
        "measure": str(claim.measure),
        "published": claim.published,
        **(vars(found) if found else {}),
        "control": "; ".join(f"{control}: {value.ours:.1f}" for control, value in controls if value),
        "reason": "; ".join(filter(None, obstacles)),
    }


def judge_claims(
    accuracy: pd.DataFrame,
    scrubbing: pd.DataFrame,
    twins: pd.DataFrame | None = None,
    twin_proofs: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Judge each of the paper's claims from a run's tables.

    Args:
        accuracy: The table `metrics/compgen/accuracy.csv`.
        scrubbing: The table `metrics/compgen/scrubbing.csv`.
        twins: The table `metrics/compgen/twins.csv`. Without it, claim 2a cannot be told.
        twin_proofs: The table `metrics/compgen/twin_proofs.csv`, which that claim needs too.

    Returns:
        The table `claims.csv`: for each claim, pattern and task, the verdict, its interval and its reason.
    """
    given = {"accuracy": accuracy, "scrubbing": scrubbing, "twins": twins, "twin_proofs": twin_proofs}
    tables, rows = {name: table for name, table in given.items() if table is not None}, []
    for task, pattern in accuracy[["task", "pattern"]].dropna().drop_duplicates().to_numpy():
        scores = _Scores(tables, task, pattern)
        for claim in claims_about(task, pattern):
            rows.append(_judge(claim, scores) | {"task": task, "pattern": pattern})
    table = pd.DataFrame(rows, columns=COLUMNS.split())
    return table.sort_values(["claim", "pattern", "task"], ignore_index=True)
