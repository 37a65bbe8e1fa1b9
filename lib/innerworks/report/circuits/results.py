"""The tables of one run, and what every figure needs to know about its tasks."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Text

from innerworks.circuits.study.params import PAPER_TASKS
from innerworks.circuits.tasks.catalogue import TASKS
from innerworks.core.files import read_json, read_table
from innerworks.pipeline.record import FILE

BUILT_IN_SOURCES = {"generated", "GSM-Plus"}
NUMBERS_BOX = "number-answers"
"""The id of the box that a matrix draws around the tasks that answer with a number."""


class Results:
    """Reads tables from a folder, and remembers which ones a figure asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.used: set[str] = set()

    def path(self, name: str) -> Path:
        """Give the file of the table `name`, which may not exist."""
        return self.folder / f"{name}.csv"

    def __contains__(self, name: str) -> bool:
        return self.path(name).exists()

    def __getitem__(self, name: str) -> pd.DataFrame:
        self.used.add(name)
        table = read_table(self.path(name), text=("claim", "corrupted_prompt"))
        return self._without_spoiled(name, table) if self.folds_by_place else table

    def has_rows(self, name: str) -> bool:
        """Whether the run has the table `name`, and it is not empty."""
        return name in self and not self[name].empty

    @cached_property
    def params(self) -> dict[str, Any]:
        """The run's params under dotted keys. The earliest runs have no record, and so none."""
        record = self.folder / FILE
        return read_json(record, "run-record")["params"] if record.exists() else {}

    @property
    def examples(self) -> pd.DataFrame:
        """The table `examples`, with each pair's `corrupted_prompt` if the run kept it."""
        table = self["examples"].fillna(dict.fromkeys(["prompt", "correct", "incorrect", "top"], ""))
        if "example_prompts" in self:
            # A scored prompt ends with any tokens that both answers start with. The other gets them too.
            written = self["example_prompts"].fillna("")
            ends = zip(table.prompt, written.prompt.str[-20:], strict=True)
            starts = [scored.rpartition(end)[2] if end and end in scored else "" for scored, end in ends]
            table["corrupted_prompt"] = written.corrupted_prompt + starts
        return table

    @cached_property
    def built_in(self) -> list[str]:
        """The run's built-in tasks. A user's file may bear the name of one."""
        if "sources" not in self:
            return []
        sources = read_table(self.path("sources"))
        names = set(sources.task[sources.source.isin(BUILT_IN_SOURCES)]) & set(TASKS)
        return [task for task in self.tasks if task in names]

    @cached_property
    def number_tasks(self) -> list[str]:
        """The tasks that answer with a number, in a run that has further tasks to ask if that matters."""
        if sum(task in TASKS for task in self.tasks) <= len(PAPER_TASKS):
            return []
        return [task for task in self.built_in if TASKS[task].numbers == "answer"]

    @cached_property
    def folds_by_place(self) -> bool:
        """Whether pair i lay in fold i mod 8, as in earlier releases."""
        return "baselines" in self and read_table(self.path("baselines")).folds.iloc[0] == "by place"

    def _without_spoiled(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Withdraw what rests on single folds, or on even against odd ones. Runs of folds are sound."""
        if name == "iou_by_pairs":
            return table[table.groupby("task").cumcount() > 0]
        if name == "baselines":
            halves = self["iou_by_pairs"].groupby("task").itself.last() if "iou_by_pairs" in self else {}
            return table.assign(split_half_iou=table.task.map(halves))
        if name == "iou_by_size":
            return table.assign(split_half=np.nan)
        if name == "tests":
            table.loc[table.measure == "iou", table.filter(regex="_(low|high)$").columns] = np.nan
        return table.assign(**dict.fromkeys(table.filter(["iou_low", "iou_high"]), np.nan))

    @cached_property
    def competence(self) -> pd.DataFrame:
        """How well the model does each task: the table `competence`, indexed by task."""
        return self["competence"].set_index("task")

    @property
    def tasks(self) -> list[str]:
        """The names of the run's tasks, in the order that every table has."""
        return list(self.competence.index)

    def label(self, task: str) -> str:
        """A task's name in figures: with a dagger if it is not solved, or a star if it is mostly wrong."""
        mark = " *" * (task in self.mostly_wrong) if self.competence.solved[task] else " †"
        return task.replace("_", " ") + mark

    @property
    def solved(self) -> list[str]:
        """The tasks that the model solves."""
        return list(self.competence.index[self.competence.solved])

    @cached_property
    def model(self) -> str:
        """The model's name, without its owner or its folder."""
        return read_json(self.folder / "model.json", "model-source")["id"].rstrip("/").rpartition("/")[2]

    @cached_property
    def mostly_wrong(self) -> list[str]:
        """The tasks on which the model's own next token is right less than half of the time."""
        table = self.competence
        return list(table.index[table.top_1 < 0.5]) if "top_1" in table else []

    def in_first_group(self, task: str) -> bool:
        """Whether a task is in the first compared group, which figures set in bold."""
        return self.groups is not None and self.competence.group[task] == self.groups[0]

    @cached_property
    def groups(self) -> tuple[str, str] | None:
        """The two groups that are compared, if each has a task."""
        if "tests" not in self:
            return None
        first, second = read_table(self.path("tests")).iloc[0][["first", "second"]]
        return (first, second) if {first, second} <= set(self.competence.group) else None

    @cached_property
    def scorer(self) -> str:
        """The name of the scorer that found the main circuits. It is the first variant in the tests."""
        if "tests" in self:
            return read_table(self.path("tests")).variant.iloc[0]
        return self.params.get("circuits.scorer", "eap-ig")

    @cached_property
    def has_edges(self) -> bool:
        """Whether the circuits have any edges, which they do not at a very small `circuits.share`."""
        return bool(read_table(self.path("baselines")).circuit_edges.any())

    @property
    def has_test(self) -> bool:
        """Whether the groups can be compared: overlap within the first takes two tasks."""
        return sum(map(self.in_first_group, self.tasks)) > 1

    def label_axis(self, axis: Any, tasks: list[str], places: Any = None, **style: Any) -> None:
        """Name the tasks along an axis."""
        axis.set_ticks(
            range(len(tasks)) if places is None else places, [self.label(t) for t in tasks], **style
        )
        for text, task in zip(axis.get_ticklabels(), tasks, strict=True):
            text.set_fontweight("bold" if self.in_first_group(task) else "normal")

    def titled(self, fig: Figure, title: str) -> Figure:
        """Give a figure its title, the model's name and the key to its marks, and return it."""
        unsolved = [task.replace("_", " ") for task in self.tasks if not self.competence.solved[task]]
        bold = any(text.get_fontweight() == "bold" for text in fig.findobj(Text))
        key = f"Bold: {self.groups[0]} tasks." if bold and self.groups else ""
        if unsolved:
            key += f"  † Not solved by this model: {', '.join(unsolved)}."
        else:
            key += "  All tasks are solved." if len(self.tasks) > 1 else "  The task is solved."
        if any(text.get_text().endswith(" *") for text in fig.findobj(Text)):
            key += "  * The model prefers the right of two answers, but its own is mostly wrong."
        if any(patch.get_gid() == NUMBERS_BOX for ax in fig.axes for patch in ax.patches):
            key += "  Dashed box: tasks that answer with a number."
        fig.suptitle(f"{title} ({self.model})", fontsize=11, wrap=True)
        fig.supxlabel(key.strip(), fontsize=8, wrap=True)
        return fig


class PapersTen(Results):
    """The tables of a run with further tasks, cut down to the paper's ten."""

    def __getitem__(self, name: str) -> pd.DataFrame:
        table = super().__getitem__("clusters_paper" if name == "clusters" else name)
        return table[table.filter(["task", "circuit"]).isin(PAPER_TASKS).all(axis=1)]


def error_bars(table: pd.DataFrame, column: str) -> np.ndarray:
    """Turn the interval from COLUMN_low to COLUMN_high into the distances that Matplotlib wants."""
    return np.array([table[column] - table[f"{column}_low"], table[f"{column}_high"] - table[column]]).clip(0)
