"""Tables of the controls over circuit size and against exact patching."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from innerworks.circuits.graph import Graph
from innerworks.circuits.methods import baselines
from innerworks.circuits.study.measurements import Measurements

if TYPE_CHECKING:  # the stages that measure import this file, and scipy.stats takes a second to load
    from innerworks.analysis.circuits.intervals import Bootstrap

SCORERS = ("eap-ig", "eap")


def size_tables(measured: Measurements, graph: Graph, bootstrap: Bootstrap) -> dict[str, pd.DataFrame]:
    """Each task's faithfulness over circuit size, and the areas CPR and CMD."""
    curves, areas = [], []
    for task, arrays in measured.tasks.items():
        row: dict[str, np.ndarray] = {}
        for ranking, name, area in (("signed", "cpr", baselines.cpr), ("absolute", "cmd", baselines.cmd)):
            curve = bootstrap.faithfulness(task, arrays, ranking)
            labels = {"task": task, "ranking": ranking, "share": baselines.MIB_SHARES}
            curves.append(pd.DataFrame({**labels, **curve.columns("faithfulness")}))
            row |= curve.map(area).columns(name, f"{name}_")
        areas.append(pd.DataFrame({"task": task, **row}))
    return {"faithfulness_by_size": pd.concat(curves), "areas": pd.concat(areas)}


def scorer_tables(measured: Measurements, graph: Graph, bootstrap: Bootstrap) -> dict[str, pd.DataFrame]:
    """Each sampled edge's exact effect beside its scores, and their correlations."""
    per_task = {
        task: pd.DataFrame(
            {"task": task, "edge": graph.names(a["edges"]), **{k: a[k] for k in ("exact", *SCORERS)}}
        )
        for task, a in measured.tasks.items()
    }
    edges = pd.concat(per_task.values(), ignore_index=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        correlations = [
            {
                "task": task,
                "scorer": scorer,
                "edges": len(table),
                **{kind: table[["exact", scorer]].corr(kind).iloc[0, 1] for kind in ("pearson", "spearman")},
            }
            for task, table in [*per_task.items(), ("(all)", edges)]
            for scorer in SCORERS
        ]
    return {"exact_edges": edges, "scorers": pd.DataFrame(correlations)}


def equal_sizes(measured: Measurements, graph: Graph, bootstrap: Bootstrap) -> dict[str, pd.DataFrame]:
    """The size at which each task's circuit is as faithful as was asked."""
    edges = np.array([arrays["edges"].item() for arrays in measured.tasks.values()])
    return {
        "equal_sizes": pd.DataFrame(
            {"task": list(measured.tasks), "edges": edges, "share": edges / graph.edges}
        )
    }
