"""Sentences that name the tasks which use the same parts. A mean over all tasks would hide them."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from innerworks.report.circuits.results import Results
from innerworks.report.circuits.sweeps import at_main_size, task_grid
from innerworks.report.prose import counted, joined, listed

_MOST = 0.5


def _close_sets(cells: pd.DataFrame, row: str, value: str, tasks: list[str]) -> tuple[list[list[str]], int]:
    """Sets in which every two tasks have over half of each other, and how many such couples are in none."""
    matrix = np.nan_to_num(task_grid(cells, row, value, tasks, tasks), posinf=0, neginf=0).clip(0, 1)
    distances = squareform(1 - np.minimum(matrix, matrix.T), checks=False)
    limit = np.nextafter(1 - _MOST, 0)
    labels = pd.Series(fcluster(linkage(distances, "complete"), limit, "distance"), tasks)
    sets = [list(own.index) for _, own in labels.groupby(labels, sort=False) if len(own) > 1]
    return sets, int((distances <= limit).sum()) - sum(len(own) * (len(own) - 1) // 2 for own in sets)


def _named(tasks: list[str], sets: list[list[str]], couples: int, what: str) -> str:
    if not sets:
        return f"{'The two tasks do not' if len(tasks) == 2 else 'No two tasks'} {what}."
    first, *others = map(listed, sets)
    rest = f"It is also true of {counted(couples, 'other couple')}." if couples else "No other two do."
    return joined(
        f"The tasks {first} {what}.", *(f"So do {own}." for own in others), rest * (len(sets[0]) < len(tasks))
    )


def by_neurons(results: Results) -> str:
    """Name the solved tasks that need each other's neurons."""
    if len(tasks := results.solved) < 2:
        return ""
    found = _close_sets(at_main_size(results["lesions"]), "lesion", "lost", tasks)
    return _named(tasks, *found, "lose over half of their performance without each other's neurons")


def by_circuits(results: Results) -> str:
    """Name the solved tasks that can use each other's circuits."""
    if len(tasks := results.solved) < 2:
        return ""
    found = _close_sets(results["faithfulness"], "circuit", "faithfulness", tasks)
    return _named(tasks, *found, "keep over half of their performance with each other's circuits")
