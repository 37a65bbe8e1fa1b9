"""What sets runs apart: their params, model, own data, hardware and code."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from innerworks.pipeline.record import RunRecord
from innerworks.report.provenance import STUDIES, STUDY_OF_PARAM

_PATHS_SHOWN = 5


@dataclass(frozen=True)
class RunSummary:
    """A run's headline metrics by study, and its params, both under dotted keys."""

    label: str
    metrics: Mapping[str, Mapping[str, Any]]
    params: Mapping[str, Any]
    model: Mapping[str, Any] = field(default_factory=dict)
    """What the `model` param resolved to: `model.id`, `model.revision` and `model.dtype`."""
    records: Mapping[str, RunRecord] = field(default_factory=dict)
    competence: pd.DataFrame | None = None
    """The `task`, `group` and `solved` of each circuits task."""
    claims: pd.DataFrame | None = None
    scrubbing: pd.DataFrame | None = None
    """These two are compgen's tables of those names."""
    circuits_claims: pd.DataFrame | None = None


def _differing(runs: Sequence[RunSummary], heading: str, rows: list[list[str]]) -> pd.DataFrame:
    """Each row is a name and a cell for each run. An empty cell has no say."""
    rows = [row for row in rows if len(set(row[1:]) - {""}) > 1]
    return pd.DataFrame(rows, columns=[heading, *(run.label for run in runs)])


def _setting(run: RunSummary, key: str) -> str:
    study = STUDY_OF_PARAM.get(key.partition(".")[0], "")
    values = run.model if key.startswith("model.") else run.params
    complete = study not in run.records or not run.records[study].notes
    if study not in run.metrics or (complete and not values):
        return ""
    value = values.get(key, "unset" if complete else "not known")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def differing_params(runs: Sequence[RunSummary]) -> pd.DataFrame:
    """A row for each param, or fact about the model, on which runs differ, and a column for each run."""
    # The model's id and revision say what its preset stood for, and other presets are no matter.
    keys = sorted({key for run in runs for key in (*run.params, *run.model) if not key.startswith("models.")})
    return _differing(runs, "param", [[key, *(_setting(run, key) for run in runs)] for key in keys])


def _facts(
    runs: Sequence[RunSummary], part: Callable[[RunRecord], Mapping[str, str]], absent: str
) -> list[list[str]]:
    rows = []
    for study in STUDIES:
        facts = [part(run.records[study]) if study in run.records else None for run in runs]
        for key in dict.fromkeys(key for known in facts for key in known or ()):
            rows.append(
                [f"{study}: {key}", *("" if known is None else known.get(key, absent) for known in facts)]
            )
    return rows


def differing_conditions(runs: Sequence[RunSummary]) -> pd.DataFrame:
    """As `differing_params`, for the user's own data, the number types, the hardware and the libraries."""
    inputs = _facts(runs, lambda record: {f"data {k}": v for k, v in record.inputs.items()}, "")
    return _differing(runs, "fact", inputs + _facts(runs, lambda record: record.environment, "not recorded"))


def differing_code(runs: Sequence[RunSummary]) -> str:
    """A line that names the code in which runs differ, or nothing."""
    rows = _differing(runs, "code", _facts(runs, lambda record: record.code, "")).iloc[:, 0]
    paths = list(dict.fromkeys(row.partition(": ")[2] for row in rows))
    more = f" and {len(paths) - _PATHS_SHOWN} more" if len(paths) > _PATHS_SHOWN else ""
    return f"Code that differs: {', '.join(paths[:_PATHS_SHOWN])}{more}." if paths else ""
