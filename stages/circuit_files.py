"""Where the circuits stages keep their files."""

from pathlib import Path

from innerworks.circuits.tasks.pairset import PairSet
from innerworks.pipeline.params.circuits import CircuitsParams

MODEL = Path("models/language_model.json")
DATA = Path("data/circuits")
EVALUATION = DATA / "evaluation"
VERIFICATION = DATA / "verification.json"
CONTROLS = ("sizes", "second_scorer", "mean_ablation", "exact_edges")
MEASUREMENTS = "measurements.safetensors"


def pairs_path(params: CircuitsParams, task: str) -> Path:
    return DATA / "pairs" / ("own" if task in params.own_tasks else "built_in") / f"{task}.json"


def scores_path(task: str, folder: Path = DATA) -> Path:
    return folder / "scores" / f"{task}.safetensors"


def control_folder(control: str) -> Path:
    return DATA / "controls" / control


def all_pairs(params: CircuitsParams) -> dict[str, PairSet]:
    return {task: PairSet.load(pairs_path(params, task)) for task in params.all_tasks}
