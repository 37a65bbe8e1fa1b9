"""The circuits study on a user's own pairs, in one call and without DVC."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from innerworks.circuits.engine.pairs import Pair
from innerworks.circuits.engine.pinning import PinnedModel
from innerworks.circuits.study.finding import find_scores
from innerworks.circuits.study.layout import Study
from innerworks.circuits.study.measuring import Experiment, cross_task, record
from innerworks.circuits.study.summary import summarise
from innerworks.circuits.tasks.halving import split_pairs
from innerworks.pipeline.devices import choose_device
from innerworks.pipeline.errors import InputError
from innerworks.pipeline.files import value_hash, write_text
from innerworks.pipeline.heap import reuse_freed_memory
from innerworks.pipeline.params.circuits import CircuitsParams, ControlParams, OwnTask, StatisticsParams
from innerworks.project.redraw import redraw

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


def _params(tasks: Iterable[str], groups: Mapping[str, str], steps: int, share: float) -> CircuitsParams:
    """The params of a study of own tasks alone, without costly controls.

    They skip the validation of params.yaml, whose task names must also suit a shell command.
    """
    compared = [*dict.fromkeys([*groups.values(), "first group", "second group"])][:2]
    return CircuitsParams.model_construct(
        tasks=[],
        own_tasks={name: OwnTask.model_construct(group=groups.get(name, "ungrouped")) for name in tasks},
        seed=0,
        steps=steps,
        share=share,
        verify_pairs=0,
        controls=ControlParams(
            random_circuits=1, core=0.8, sizes=False, second_scorer=False, mean_ablation=False, exact_edges=0
        ),
        statistics=StatisticsParams.model_construct(
            groups=compared, normalise="row", bootstrap=2000, shared=None
        ),
    )


def _content(pairs: Sequence[Pair]) -> str:
    """A hash of what the pairs say, wherever they were read from."""
    return value_hash([asdict(pair) | {"origin": ""} for pair in pairs])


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
    study = Study.in_folder(_params(tasks, groups, steps, share), out)
    halves = {
        name: split_pairs(name, rows, study.params.seed, {"name": name, "sha256": _content(rows)})
        for name, rows in tasks.items()
    }
    reuse_freed_memory()
    where = choose_device(device)
    pinned = PinnedModel.resolve(model, None, "auto", where)
    loaded = pinned.load(where)
    for rows in tasks.values():
        loaded.align(rows)  # a bad pair is named before anything is written

    pinned.save(study.model)
    for name, pairs in halves.items():
        pairs.save(study.pairs(name))
        find_scores(study, name, loaded)
    record(study, cross_task(Experiment.read(study, loaded)), where)
    summarise(study)
    shown = study.params.model_dump(include={"steps": True, "share": True, "statistics": {"groups"}})
    write_text(out / "params.yaml", json.dumps({"model": model, "circuits": shown}, indent=2) + "\n")
    return redraw(out)
