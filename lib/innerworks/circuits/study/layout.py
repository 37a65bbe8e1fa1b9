"""A study's params, and where it keeps its files."""

from dataclasses import dataclass
from pathlib import Path

from innerworks.circuits.study.params import CircuitsFile, CircuitsParams
from innerworks.pipeline.leftovers import set_aside


@dataclass(frozen=True)
class Study:
    """The default paths are those that dvc.yaml lists."""

    params: CircuitsParams
    data: Path = Path("data/circuits")
    model: Path = Path("models/language_model.json")
    metrics: Path = Path("metrics/circuits")

    @classmethod
    def in_folder(cls, params: CircuitsParams, folder: Path) -> "Study":
        """A study outside DVC, with everything under one folder."""
        return cls(params, folder, folder / cls.model.name, folder / cls.metrics)

    @property
    def tasks(self) -> list[str]:
        """In the order of every table."""
        return self.params.all_tasks

    def pairs(self, task: str) -> Path:
        """The file of a task's `PairSet`."""
        return self.data / "pairs" / ("own" if task in self.params.own_tasks else "built_in") / f"{task}.json"

    def reworded(self, task: str) -> Path:
        """The file of a task's `PairSet` in its second wording."""
        return self.data / "reworded" / f"{task}.json"

    def scores(self, task: str) -> Path:
        """The file of a task's `Scores`."""
        return self.data / "scores" / f"{task}.safetensors"

    def attribution_environment(self, task: str) -> Path:
        """The file of the libraries and hardware behind a task's scores."""
        return self.data / "environments" / f"{task}.json"

    def measurements(self, control: str | None = None) -> Path:
        """The file of a control's `Measurements`, or of the main matrix's."""
        return (
            self.data
            / ("evaluation" if control is None else f"controls/{control}")
            / "measurements.safetensors"
        )

    def environment(self, control: str | None = None) -> Path:
        """The file of the libraries and hardware behind those measurements."""
        return self.measurements(control).with_name("environment.json")

    @property
    def answers(self) -> Path:
        """The folder of the answers to `circuits.questions`."""
        return self.data / "answers"

    @property
    def verification(self) -> Path:
        """The file of the engine's deviation from TransformerLens."""
        return self.data / "verification.json"


def set_aside_removed_tasks(params: CircuitsFile) -> None:
    """Leave only the current tasks' files in the folders on which the pipeline's later stages depend."""
    study = Study(params.circuits)
    kinds = (study.pairs, study.scores, study.attribution_environment)
    folders = [study.data / name for name in ("pairs/own", "scores", "environments")]
    set_aside(folders, {path(task) for path in kinds for task in study.tasks}, params)
