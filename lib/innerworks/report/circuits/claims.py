"""The verdicts on the paper's claims, for reading: of one run in full, and of several side by side."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from innerworks.report.circuits.results import Results

_RULE = (
    "Claims 1 to 8 are the paper's, on those of its ten tasks that the model solves. 9 and 10 ask whether it "
    "is calculation or numbers that set circuits apart. Intervals are 90%. A claim holds if p for it is "
    "at most 0.05, and else fails if p against it is; a difference between groups fails only if half of the "
    "smallest published one is ruled out. All but the primary claims' p are corrected for their number."
)


def _title(row: Mapping[Any, Any]) -> str:
    return f"{row['claim']}. {row['text']}" + " (primary)" * row["primary"]


def _ours(row: Mapping[Any, Any]) -> str:
    interval = "" if pd.isna(row["low"]) else f" [{row['low']:z.3f}, {row['high']:z.3f}]"
    return "" if pd.isna(row["ours"]) else f"{row['ours']:z.3f}{interval}"


def caption(results: Results) -> str:
    """Which tasks the model mostly gets wrong, and then the rule."""
    wrong = [f"{task} ({results.competence.top_1[task]:.0%})" for task in results.mostly_wrong]
    rule = (
        _RULE if results.scorer == "eap-ig" else f"The scorer is {results.scorer}, not the paper's. {_RULE}"
    )
    if not wrong:
        return rule
    return (
        f"This model cannot really do {', '.join(wrong)}: its own next token is right on only that share of "
        f"the prompts. Their circuits show why it prefers one of two given answers, if it does. {rule}"
    )


def table(results: Results) -> pd.DataFrame:
    """A row per claim."""
    return pd.DataFrame(
        {
            "Claim": _title(row),
            "Verdict": row["verdict"] + ("" if pd.isna(row["reason"]) else f": {row['reason']}"),
            "Measure": row["measure"],
            "Published": row["published"],
            "Ours": _ours(row),
            "p for": row["p_for"],
            "p against": row["p_against"],
        }
        for row in results["claims"].to_dict("records")
    )


def across(runs: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A column per run, by its label, with the verdict and in brackets the measure."""
    rows: dict[str, dict[str, str]] = {}
    for label, claims in runs.items():
        for row in claims.to_dict("records"):
            measure = "" if pd.isna(row["ours"]) else f" ({row['ours']:z.3f})"
            rows.setdefault(row["claim"], {"claim": _title(row)})[label] = row["verdict"] + measure
    return pd.DataFrame(rows.values(), columns=["claim", *runs])
