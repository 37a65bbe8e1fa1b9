"""The one rule by which every claim of `claims.py` is judged.

A claim holds if its p value is at most 5%, and else fails if the p value against it is. Primary claims are
taken as they are. The others are corrected for their number by Holm's method, tested or not.
"""

from dataclasses import asdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from innerworks.analysis.circuits.claims import CLAIMS
from innerworks.analysis.circuits.crossing import LEVEL, Crossing

HOLDS, FAILS, UNTOLD = "holds", "fails", "cannot be told"
_COLUMNS = "claim text verdict primary measure published ours low high tasks p_for p_against reason"


def holm(p: NDArray) -> NDArray:
    """Correct p values for their number by Holm's method. NaN counts as not rejected, and stays NaN."""
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return corrected


def judge_claims(crossing: Crossing) -> pd.DataFrame:
    """The table `claims`: each claim with its evidence and its verdict."""
    rows = []
    for claim in CLAIMS:
        found = claim.weigh(crossing)
        row = {"claim": claim.number, **vars(claim)}
        rows.append(row | ({"reason": found} if isinstance(found, str) else asdict(found)))
    table = pd.DataFrame(rows, columns=_COLUMNS.split()).astype({"reason": object, "tasks": "Int64"})
    for column in ("p_for", "p_against"):
        table.loc[~table.primary, column] = holm(table[column][~table.primary].to_numpy(float))
    table["verdict"] = np.select([table.p_for <= LEVEL, table.p_against <= LEVEL], [HOLDS, FAILS], UNTOLD)
    table.loc[(table.verdict == UNTOLD) & table.reason.isna(), "reason"] = "neither side is ruled out"
    return table
