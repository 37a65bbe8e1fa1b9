"""Lesions on data that we did not write: the tasks of Han, Andreas, Fedorenko and de Varda (2026).

    python -m benchmarks.modularity MODEL FOLDER OUT

FOLDER holds their `config/DOMAIN.json`, `data/DOMAIN/` and, in `results/`, a lesion matrix for each of their
models. The protocol is theirs, with three departures. We take fewer pairs, and we evaluate on other pairs
than we score. And since their reasoning tasks (MD) address a chat model, those get two worked examples.

1. Keep the pairs that the model gets right both ways, and the tasks in which those are at least 60%.
2. Score each neuron by its change times the corrupted run's gradient, at the prompt's last token.
3. Lesion a task's top 0.1% at every token, on every task. The damage is the fall in accuracy.
4. Divide the mean damage to other tasks of the same domain by that to the tasks of the other domain.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import numpy as np
import pandas as pd

from innerworks import circuits
from innerworks.analysis.circuits.groups import exact_test
from innerworks.circuits import Pair
from innerworks.circuits.backends.base import Model
from innerworks.circuits.methods.lesions import each_lesion, lesion_table
from innerworks.core.environment import environment
from innerworks.core.files import write_json, write_table
from innerworks.core.heap import reuse_freed_memory

DOMAINS = ("Lan", "MD")
SHARE = 0.001
RANDOM = "random neurons"
_COMPETENT = 0.6
_PAIRS = 24  # half to score and half to evaluate
_TRIED_AT_ONCE = 10
_CUE = "\nAnswer:"


def with_examples(pairs: list[Pair]) -> list[Pair]:
    """Put the last two pairs before the others, one of each side, since a side may always have one answer."""
    *others, first, second = pairs
    shown = ((first.clean, first.correct[0]), (second.corrupted, second.incorrect[0]))
    before = "".join(f"{prompt}{_CUE} {answer}\n\n" for prompt, answer in shown)
    return [replace(p, clean=before + p.clean + _CUE, corrupted=before + p.corrupted + _CUE) for p in others]


def read_tasks(folder: Path) -> dict[str, list[Pair]]:
    """Each task's pairs with its instructions around them, under the name `DOMAIN/task`."""
    tasks = {}
    for domain in DOMAINS:
        for task, config in json.loads((folder / f"config/{domain}.json").read_bytes()).items():
            pairs = circuits.read_pairs(
                folder / "data" / domain / config["path"],
                columns={"correct_literal": "clean_correct", "incorrect_literal": "clean_incorrect"},
                verbatim=domain == "Lan",
                align=True,
            )
            before, *after = (config.get(key) or "" for key in ("prefix", "concatenation", "suffix"))
            end = "".join(after)
            framed = [
                replace(p, clean=before + p.clean + end, corrupted=before + p.corrupted + end) for p in pairs
            ]
            tasks[f"{domain}/{task}"] = with_examples(framed) if domain == "MD" else framed
    return tasks


def right_both_ways(model: Model, pairs: list[Pair], **options: Any) -> tuple[list[Pair], int]:
    """Such pairs, and how many were tried. It stops once there are enough, or their share is too low."""
    right: list[Pair] = []
    tried = 0
    while len(right) < _PAIRS and len(right) >= _COMPETENT * tried and tried < len(pairs):
        some = pairs[tried : tried + _TRIED_AT_ONCE]
        clean, corrupted, _ = circuits.lesion(model, some, [], **options).correct
        right += [pair for pair, flips in zip(some, clean & ~corrupted, strict=True) if flips]
        tried += len(some)
    return right, tried


def contrast(damage: pd.DataFrame) -> dict[str, float]:
    """The mean damage of a matrix [lesions, tasks] within and across domains, their ratio, and an exact p."""
    domains, values = damage.index.str.split("/").str[0].to_numpy(), damage[damage.index].to_numpy()
    same = domains[:, None] == domains
    within, across = np.nanmean(values[same & ~np.eye(len(same), dtype=bool)]), np.nanmean(values[~same])
    row = {"tasks": len(same), "own": np.nanmean(values.diagonal()), "within": within, "across": across}
    row["ratio"] = within / across if across else np.nan
    first, second = (np.flatnonzero(domains == domain).tolist() for domain in DOMAINS)
    for name, groups in zip(DOMAINS, ((first, second), (second, first)), strict=True):
        testable = len(groups[0]) > 1 and groups[1] and np.isfinite(values).all()
        row[f"p_{name}"] = exact_test(values, *groups) if testable else np.nan
    return row


def ratios(lesions: pd.DataFrame, folder: Path, name: str) -> pd.DataFrame:
    """Our model's contrast beside the published matrices', on our tasks and on all of both domains."""
    ours = lesions[lesions.lesion != RANDOM].assign(damage=lambda rows: rows.clean_accuracy - rows.accuracy)
    rows = [
        {"model": name, "measure": measure, "among": "our tasks"}
        | contrast(ours.pivot(index="lesion", columns="task", values=measure))
        for measure in ("damage", "lost")
    ]
    for file in sorted((folder / "results").glob("*.csv")):
        theirs = pd.read_csv(file, index_col=0)
        both = theirs[theirs.index.isin(theirs.columns) & theirs.index.str.startswith(DOMAINS)]
        for among, some in (("our tasks", both[both.index.isin(ours.task)]), ("both domains", both)):
            rows.append({"model": file.stem, "measure": "damage", "among": among} | contrast(some))
    return pd.DataFrame(rows)


def main(name: str, folder: Path, out: Path) -> None:
    """Write `competence.csv`, `lesions.csv`, `ratios.csv` and `environment.json` to `out`."""
    reuse_freed_memory()
    model = circuits.load_model(name, dtype="float32")
    options: dict[str, Any] = {"metric": "sequence", "checkpoint": Path(gettempdir()) / "modularity"}
    competence, sets, held_out = [], {}, {}
    for task, pairs in read_tasks(folder).items():
        right, tried = right_both_ways(model, pairs, **options)
        competence.append({"task": task, "tried": tried, "right": len(right), "used": len(right) >= _PAIRS})
        print(competence[-1], flush=True)
        if len(right) >= _PAIRS:
            find, held_out[task] = circuits.split(right[:_PAIRS])
            sets[task] = circuits.neurons(model, find, steps=1, positions="last", **options).top(share=SHARE)
    tables = []
    for task, pairs in held_out.items():
        results = each_lesion(model, pairs, [*sets.values(), sets[task].random()], **options)
        tables.append(lesion_table(task, [*sets, RANDOM], results))
        print(task, flush=True)
    lesions = pd.concat(tables)
    write_table(out / "competence.csv", pd.DataFrame(competence))
    write_table(out / "lesions.csv", lesions)
    write_table(out / "ratios.csv", ratios(lesions, folder, name))
    write_json(out / "environment.json", "environment", environment(model.device, model.dtype))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
