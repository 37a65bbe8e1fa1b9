"""Draw every figure of the circuits study for which there is a table, and list them for the HTML page."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from innerworks.pipeline.files import write_table
from innerworks.report.circuits import anatomy, controls, overlap
from innerworks.report.circuits.published import TABLE_2
from innerworks.report.circuits.results import Results
from innerworks.report.contents import Item, write_contents
from innerworks.report.style import save

METRICS, PLOTS = Path("metrics/circuits"), Path("plots/circuits")


class _Report:
    def __init__(self, root: Path) -> None:
        self.root, self.results = root, Results(root / METRICS)
        self.items: list[Item] = []
        self.section = "Results"

    def figure(
        self, name: str, title: str, caption: str, draw: Callable[[Results], Figure], needs: str = ""
    ) -> None:
        if needs and not self.results.path(needs).exists():
            return
        self.results.used = {"competence"}
        save(draw(self.results), self.root / PLOTS / name)
        sources = [(METRICS / f"{table}.csv").as_posix() for table in sorted(self.results.used)]
        self.items.append(Item("figure", title, caption, (PLOTS / name).as_posix(), sources, self.section))

    def heat_map(self, name: str, title: str, caption: str) -> None:
        self.figure(name, title, caption, partial(overlap.heat_map, name=name, title=title), needs=name)

    def table(self, name: str, title: str, caption: str, folder: Path = METRICS) -> None:
        if (self.root / folder / f"{name}.csv").exists():
            self.items.append(
                Item("table", title, caption, (folder / f"{name}.csv").as_posix(), (), self.section)
            )


def _results(report: _Report) -> None:
    report.figure(
        "competence",
        "Competence",
        "A task is solved if both intervals lie right of the dotted lines. The circuit of an unsolved task "
        "means little, and its faithfulness may divide by almost zero.",
        overlap.competence,
    )
    report.heat_map("iou", "Structural overlap", "Intersection over union of the circuits' edges.")
    report.heat_map(
        "faithfulness", "Cross-task faithfulness", "Each row's circuit on each column's held-out pairs."
    )
    report.figure("dendrogram", "Clusters", "Ward's linkage of the faithfulness rows.", overlap.dendrogram)

    tests = report.results["tests"].query("variant == 'eap-ig' and grouping == 'group'")
    names = {"between": "calc_lang", "within": "calc_calc", "p": "p", "p_exact": "p_exact"}
    ours = [
        {"model": f"This run, {tasks} tasks"}
        | {f"{r.measure}.{new}": getattr(r, old) for r in rows.itertuples() for old, new in names.items()}
        for tasks, rows in tests[tests.measure != "raw_faithfulness"].groupby("tasks")
    ]
    published = TABLE_2.assign(model=TABLE_2.model + " (published)").to_dict("records")
    write_table(report.root / PLOTS / "table_2.csv", pd.DataFrame([*ours, *published]))
    report.table(
        "table_2",
        "Table 2 beside the published values",
        "calc_calc is the mean within the first group, and calc_lang that between the groups. p is the "
        "paper's Mann-Whitney test; p_exact relabels whole tasks, and is the one to trust. A cell is "
        "empty where it was not published, or where too few tasks are solved to compute it.",
        PLOTS,
    )


def _controls(report: _Report) -> None:
    report.section = "Controls"
    report.figure(
        "tests",
        "Group tests",
        "If tasks that answer with digits overlap as much as calculation tasks do, the answer's form may "
        "explain the result.",
        overlap.tests,
    )
    report.figure(
        "baselines",
        "Floors and ceilings",
        "Random circuits match a task's circuit by layer and edge type. The core holds the edges common to "
        "most circuits.",
        controls.baselines,
    )
    report.figure(
        "iou_by_size", "Overlap over size", "Means over task pairs, at MIB's sizes.", controls.iou_by_size
    )
    report.figure(
        "faithfulness_by_size",
        "Faithfulness over size",
        "CPR is the area under the signed curve, and CMD the area between the absolute curve and 1.",
        controls.faithfulness_by_size,
        needs="areas",
    )
    report.heat_map(
        "iou_eap", "Structural overlap with plain EAP", "Circuits from one gradient, on the clean run."
    )
    report.heat_map("faithfulness_eap", "Faithfulness with plain EAP", "The same circuits on held-out pairs.")
    report.heat_map(
        "faithfulness_mean_ablation",
        "Faithfulness under mean ablation",
        "Edges outside the circuit carry their mean over the task.",
    )
    report.figure(
        "scorers",
        "Scorers against exact patching",
        "The exact effect is the fall in the clean metric when one edge alone is corrupted.",
        controls.scorers,
        needs="scorers",
    )
    report.table("verification", "Check of the engine", "A few pairs' scores against TransformerLens hooks.")
    report.table("sources", "Pairs", "Where each task's pairs came from, and any rows that were dropped.")


def build(root: str | Path = ".") -> None:
    """Read metrics/circuits under `root`, and write plots/circuits."""
    report = _Report(Path(root))
    _results(report)
    _controls(report)
    report.section = "Circuits"
    report.figure(
        "shared", "What two circuits share", "Each edge counts at both of its ends.", anatomy.shared
    )
    for task in report.results.tasks:
        report.figure(
            f"circuit_{task}",
            f"The circuit of {report.results.label(task)}",
            "Left: all its edges. Right: the strongest, running upwards; q, k and v name a head's input.",
            partial(anatomy.circuit, task=task),
        )
    write_contents(report.root / PLOTS, report.items)
