"""The settings that params.yaml may leave out, as files on which stages can depend.

DVC refuses a stage that lists a key which params.yaml lacks. Each file changes only when its own settings do.
"""

from typing import Any

from innerworks.circuits.study.layout import Study
from innerworks.circuits.study.params import CircuitsParams
from innerworks.core.errors import InputError
from innerworks.core.files import read_json, write_json

CONTROLS = (
    "sizes",
    "second_scorer",
    "mean_ablation",
    "exact_edges",
    "necessity",
    "reworded",
    "learned",
    "equal_faithfulness",
)
_KIND = "circuits-plan"


def _plans(params: CircuitsParams) -> dict[str, dict[str, Any]]:
    scoring = params.model_dump(include={"scorer", "metric"})
    if params.learns:
        scoring |= params.model_dump(include={"learning", "seed"})
    plans = {"scoring": scoring, "questions": params.questions.model_dump()}
    further = {
        "necessity": {"random_circuits": params.controls.random_circuits},
        "reworded": scoring | {"steps": params.steps},
        "learned": params.model_dump(include={"learning"}),
    }
    for name in CONTROLS:
        plans[name] = {name: getattr(params.controls, name)}
        if plans[name][name]:
            plans[name] |= further.get(name, {}) | {"pairs": params.controls.pairs.model_dump()}
    return plans


def write_plans(study: Study) -> None:
    """A file for the scoring, for the questions and for each control."""
    for name, settings in _plans(study.params).items():
        write_json(study.data / f"plan/{name}.json", _KIND, settings)


def require_plan(study: Study, name: str) -> None:
    """Refuse a stage that is run alone after its settings changed: DVC would file it under the old ones."""
    path = study.data / f"plan/{name}.json"
    if path.exists() and read_json(path, _KIND) != _plans(study.params)[name]:
        raise InputError(f"{path} is older than params.yaml. Run `dvc repro circuits_plan` first.")
