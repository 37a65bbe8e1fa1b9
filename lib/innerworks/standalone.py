"""The circuits study on a user's own pairs, in one call and without DVC."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from innerworks.circuits.analysis.tables import Study
from innerworks.circuits.engine.attribution import attribute
from innerworks.circuits.experiments import Experiments
from innerworks.circuits.measurements import FOLDS
from innerworks.circuits.pairs import Pair
from innerworks.circuits.source import ModelSource
from innerworks.circuits.tasks.pairset import split_pairs
from innerworks.pipeline.devices import choose_device
from innerworks.pipeline.environment import environment
from innerworks.pipeline.errors import InputError
from innerworks.pipeline.files import value_hash, write_json, write_metrics, write_text
from innerworks.pipeline.stage import reuse_freed_memory
from innerworks.report.circuits.build import METRICS, build
from innerworks.report.page.build import write_page

_CORE = 0.8
_NOT_IN_FILE_NAMES = re.compile(r'[/\\:*?"<>|\x00-\x1f]')


def _check(
    tasks: Mapping[str, object], groups: Mapping[str, str], out: Path, steps: int, share: float
) -> None:
    if not tasks:
        raise InputError("There are no tasks.")
    if bad := [name for name in tasks if not name or _NOT_IN_FILE_NAMES.search(name)]:
        raise InputError(f"A task's name becomes a file name, so it cannot be {bad[0]!r}.")
    if unknown := [name for name in groups if name not in tasks]:
        raise InputError(f"A group is given for {unknown[0]!r}, but the tasks are {', '.join(tasks)}.")
    if steps < 1 or not 0 <= share <= 1:
        raise InputError(f"steps must be at least 1 and share from 0 to 1, not {steps} and {share}.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not an empty folder, and nothing is overwritten. Choose another.")


def run_circuits(
    model: str,
    tasks: Mapping[str, Sequence[Pair]],
    out: str | Path,
    *,
    groups: Mapping[str, str] | None = None,
    steps: int = 5,
    share: float = 0.025,
    device: str = "auto",
) -> Path:
    """Write `scores/`, `metrics/` and `plots/` under `out`, and return the path of the HTML page.

    Half of each task's pairs find its circuit, and the other half evaluate circuits.

    Args:
        groups: Each task's group. The first two groups that are named are compared.
    """
    out, groups = Path(out), groups or {}
    _check(tasks, groups, out, steps, share)
    hashes = {
        name: value_hash([asdict(pair) | {"origin": ""} for pair in rows]) for name, rows in tasks.items()
    }
    pairs = {
        name: split_pairs(name, rows, 0, {"name": name, "sha256": hashes[name]})
        for name, rows in tasks.items()
    }
    reuse_freed_memory()
    where = choose_device(device)
    source = ModelSource.resolve(model, None, "auto", where)
    loaded = source.load(where)
    for rows in tasks.values():
        loaded.align(rows)  # a bad pair is named before any work

    scores = {}
    for name in tasks:
        scores[name] = attribute(loaded, pairs[name].find, steps, folds=FOLDS)
        scores[name].save(out / "scores" / f"{name}.safetensors")
    study = Study(
        pairs=pairs,
        groups={name: groups.get(name, "ungrouped") for name in tasks},
        scores=scores,
        measured=Experiments(loaded, pairs, scores, share).cross_task(random_circuits=1, core=_CORE),
        share=share,
        core=_CORE,
        compared=[*dict.fromkeys([*groups.values(), "first group", "second group"])][:2],
    )
    study.write_tables(out / METRICS)
    source.save(out / METRICS / "model.json")
    write_json(out / METRICS / "environment.json", "environment", environment(where))
    write_metrics(out / "metrics/circuits.json", "circuits", study.headline())
    params = {
        "model": model,
        "circuits": {"steps": steps, "share": share, "statistics": {"groups": study.compared}},
    }
    write_text(out / "params.yaml", json.dumps(params, indent=2) + "\n")  # for `innerworks compare`
    build(out)
    return write_page(out, ["circuits"], params=params, data=hashes)
