"""How alike two circuits can be at best: those of one task, from other pairs or in other words."""

import numpy as np
import pandas as pd

from innerworks.analysis.circuits.intervals import competence, iou_matrix
from innerworks.analysis.circuits.tabulating import Findings
from innerworks.circuits.study.measurements import Measurements

_SECOND = "second_"


def iou_by_pairs(found: Findings) -> pd.DataFrame:
    """Each task's IoU with `itself` on other pairs, and its mean with the `others`, by number of pairs."""
    scores, share = list(found.scores.values()), found.params.share
    folds, rows = min(len(s.counts) for s in scores), []
    for size in (2**power for power in range(folds.bit_length())):
        parts = np.arange(folds // size * size).reshape(-1, size)
        among = iou_matrix([s.of_folds(parts[0]) for s in scores], share)
        for row, (task, own) in enumerate(found.scores.items()):
            itself = iou_matrix([own.of_folds(part) for part in parts], share)[np.triu_indices(len(parts), 1)]
            means = {
                "itself": pd.Series(itself).mean(),
                "others": pd.Series(np.delete(among[row], row)).mean(),
            }
            rows.append({"task": task, "pairs": sum(own.counts[:size]), **means})
    return pd.DataFrame(rows)


def reworded(found: Findings, measured: Measurements) -> pd.DataFrame:
    """A row per task: its two wordings' overlap, and each wording's circuit on both wordings."""
    bootstrap, rows = found.bootstrap, []
    for task, main in measured.tasks.items():
        second = {name.removeprefix(_SECOND): x for name, x in main.items() if name.startswith(_SECOND)}
        overlap = bootstrap.iou([found.scores[task], measured.scores[task]], found.params.share)
        columns = {key: x[1].clip(0, 1) for key, x in overlap.columns("iou", "iou_").items()}
        for on, arrays in (("main", main), ("second", second)):
            estimate = bootstrap.faithfulness(task, arrays, "wordings")
            for row, circuit in enumerate(("main", "second")):
                name = f"{circuit}_on_{on}"
                columns |= {key: x[row] for key, x in estimate.columns(name, f"{name}_").items()}
        able = competence(task, second, bootstrap)
        counts = {"find": sum(measured.scores[task].counts), "evaluate": able["pairs"]}
        rows.append(
            {"task": task, **counts, **{k: able[k] for k in ("accuracy", "top_1", "solved")}, **columns}
        )
    return pd.DataFrame(rows)
