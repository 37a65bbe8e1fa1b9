"""The tables that describe single tasks: their pairs, and where their circuits' edges lie."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import pandas as pd

from innerworks.analysis.circuits import anatomy
from innerworks.circuits.methods.preview import NEGLIGIBLE
from innerworks.circuits.scores import Circuit
from innerworks.circuits.tasks.pairset import PairSet

if TYPE_CHECKING:
    from innerworks.analysis.circuits.tabulating import Findings

_EXAMPLES = 3


def _shared_edges(found: Findings) -> pd.DataFrame:
    """What two circuits share: by default, those of the first task in each compared group."""
    groups = found.members("group", found.params.statistics.groups)
    leaders = [found.tasks[members[0]] for members in groups if members]
    default = leaders if len(leaders) == 2 else (found.tasks[0], found.tasks[-1])
    first, second = found.params.statistics.shared or default
    a, b = found.circuits[first], found.circuits[second]
    parts = {"first": a.mask & ~b.mask, "both": a.mask & b.mask, "second": b.mask & ~a.mask}
    return pd.concat(
        anatomy.edges_by_node(Circuit(a.graph, mask)).assign(part=part, part_edges=mask.sum())
        for part, mask in parts.items()
    ).assign(first=first, second=second)


def _sources(pairs: PairSet) -> pd.DataFrame:
    counts = {"pairs that find the circuit": len(pairs.find), "pairs that evaluate": len(pairs.evaluate)}
    counts |= {f"rows dropped: {reason}": n for reason, n in pairs.source.get("dropped", {}).items()}
    source = {"source": pairs.source["name"], "sha256": pairs.source.get("sha256")}
    return pd.DataFrame({**source, "item": list(counts), "count": list(counts.values())})


def _examples(preview: pd.DataFrame, metric: str | None) -> pd.DataFrame:
    """The first few pairs as they were scored, beside what holds for all that evaluate the task."""
    mean = preview.probability.mean()
    return preview.head(_EXAMPLES).assign(metric=metric, mean_probability=mean, negligible=mean < NEGLIGIBLE)


def task_tables(found: Findings) -> dict[str, pd.DataFrame]:
    """Those that apply, by the stems of their files."""
    scores, circuits, previews = found.scores, found.circuits, found.measured.previews
    of_task: dict[str, Callable[[str], pd.DataFrame]] = {
        "edges_by_node": lambda task: anatomy.nodes(scores[task], circuits[task]),
        "connected_edges": lambda task: anatomy.connected_edges(scores[task], circuits[task]),
        "strongest_edges": lambda task: anatomy.strongest_edges(scores[task]),
        "sources": lambda task: _sources(found.pairs[task]),
    }
    if previews:  # measurements of earlier releases have none
        of_task["examples"] = lambda task: _examples(previews[task], scores[task].metric)
    tables = {
        name: pd.concat({task: table(task) for task in found.tasks}, names=["task"]).reset_index(level=0)
        for name, table in of_task.items()
    }
    return tables | ({"shared_edges": _shared_edges(found)} if len(found.tasks) > 1 else {})
