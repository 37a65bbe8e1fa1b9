"""What lies behind a result file, traced through the stage entries of dvc.lock."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

STUDIES = ("circuits", "compgen")

Entry = Mapping[str, Any]
"""A stage as dvc.lock records it: `deps`, `params` and `outs`."""

_NOT_DATA = ("lib/", "stages/", "metrics/", "plots/")


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested values under dotted keys, as `dvc exp run -S` names them."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def upstream(stages: Mapping[str, Entry], paths: Iterable[str]) -> list[Entry]:
    """The stages that write these paths, and all that those depend on."""
    outs = {name: [PurePosixPath(out["path"]) for out in e.get("outs", ())] for name, e in stages.items()}
    found: set[str] = set()
    waiting = set(map(PurePosixPath, paths))
    while waiting:
        path = waiting.pop()
        for name in outs.keys() - found:
            if any(out.is_relative_to(path) or path.is_relative_to(out) for out in outs[name]):
                found.add(name)
                waiting |= {PurePosixPath(dep["path"]) for dep in stages[name].get("deps", ())}
    return [stages[name] for name in sorted(found)]


def recorded_params(entries: Iterable[Entry]) -> dict[str, Any]:
    """The params with which these stages ran, under dotted keys."""
    values: dict[str, Any] = {}
    for entry in entries:
        values |= flatten(entry.get("params", {}).get("params.yaml", {}))
    return dict(sorted(values.items()))


def recorded_data(entries: Iterable[Entry]) -> dict[str, str]:
    """DVC's hash of each data file, folder and trained model that the stages read."""
    deps = [dep for entry in entries for dep in entry.get("deps", ()) if "md5" in dep]
    return {
        dep["path"]: f"md5 {dep['md5'].removesuffix('.dir')}"
        for dep in sorted(deps, key=lambda dep: dep["path"])
        if not dep["path"].startswith(_NOT_DATA)
    }
