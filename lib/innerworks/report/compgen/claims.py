"""The verdicts on the paper's claims, for reading: of one run in full, and of several side by side."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from innerworks.report.compgen.names import name

TEXT_COLUMNS = ("claim", "published", "pattern", "control", "reason")
OVERVIEW = (
    "Each verdict with its measure, in points of exact match. The next table defines the measures, and gives "
    "the controls and the reason wherever a claim cannot be told."
)
CAPTION = (
    "In points of exact match, with the standard deviation over seeds and the 90% interval, which includes "
    "the sentences' sampling error. A claim holds if its interval lies wholly on the claimed side of the "
    "bound, and fails if wholly on the other, but only where every control is met in the same way. All else "
    "cannot be told. A verdict is about this run's models, and with one seed about that one model."
)


def _title(row: Mapping[Any, Any]) -> str:
    return f"{row['claim']}. {row['text']}"


def _subject(row: Mapping[Any, Any]) -> str:
    return f"{name(row['task'])}, {name(row['pattern'])}"


def _ours(row: Mapping[Any, Any]) -> str:
    if pd.isna(row["ours"]):
        return ""
    return f"{row['ours']:.1f}" + ("" if pd.isna(row["deviation"]) else f" ± {row['deviation']:.1f}")


def _verdict(row: Mapping[Any, Any]) -> str:
    return row["verdict"] + (f" ({_ours(row)})" if _ours(row) else "")


def overview(claims: pd.DataFrame) -> pd.DataFrame:
    """A row per claim and pattern, with each task's verdict and measure beside the published one."""
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for row in claims.to_dict("records"):
        start = {"Claim": _title(row), "Pattern": name(row["pattern"])}
        shown = rows.setdefault((row["claim"], row["pattern"]), start)
        shown |= {name(row["task"]): _verdict(row), f"{name(row['task'])}, published": row["published"]}
    return pd.DataFrame(rows.values())


def table(claims: pd.DataFrame) -> pd.DataFrame:
    """A row per claim, pattern and task."""
    return pd.DataFrame(
        {
            "Claim": _title(row),
            "Of": _subject(row),
            "Verdict": row["verdict"] + ("" if pd.isna(row["reason"]) else f": {row['reason']}"),
            "Measure": row["measure"],
            "Published": row["published"],
            "Ours": _ours(row),
            "Interval": "" if pd.isna(row["ours"]) else f"{row['low']:.1f} to {row['high']:.1f}",
            "Controls": row["control"],
        }
        for row in claims.to_dict("records")
    )


def across(runs: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A column per run, by its label, with the verdict and in brackets the measure."""
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for label, claims in runs.items():
        for row in claims.to_dict("records"):
            start = {"claim": _title(row), "of": _subject(row), "published": row["published"]}
            shown = rows.setdefault((row["claim"], row["pattern"], row["task"]), start)
            shown[label] = _verdict(row)
    return pd.DataFrame([rows[key] for key in sorted(rows)], columns=["claim", "of", "published", *runs])
