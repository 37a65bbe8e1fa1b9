"""Figures of each task's neurons or edges against every task, at several sizes: heat maps and curves."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from innerworks.circuits.study.params import MAIN_SHARE
from innerworks.circuits.tasks.catalogue import TASKS
from innerworks.report.circuits.charts import (
    CROWDED,
    PERCENT,
    SLANTED,
    cell_size,
    colour_bar,
    draw_cells,
    draw_shares,
    nearest,
    spread_out,
)
from innerworks.report.circuits.layout import by_group, legend_above, mark_blocks, mark_groups, panels
from innerworks.report.circuits.results import Results, error_bars
from innerworks.report.style import COLOURS, MARKERS, figure

_LOST = "Share of the task that is lost"


@dataclass(frozen=True)
class Sweep:
    """A table with a row for each task's top units, each task that they are tried on, and each size.

    Attributes:
        table: Its name.
        row: The column that names the task whose units they are, or holds "random UNITS".
        units: "neurons" or "edges". A column of this name, if there is one, counts them.
        value: The column that is drawn. Its interval is VALUE_low to VALUE_high, or else low to high.
        title: The title of its curves.
    """

    table: str
    row: str
    units: str
    value: str
    title: str

    @property
    def random(self) -> str:
        """The name of the rows that hold random units."""
        return f"random {self.units}"


LESIONS = Sweep("lesions", "lesion", "neurons", "lost", "What each task loses as more neurons are disabled")
KNOCK_OUT = Sweep("knock_out", "circuit", "edges", "lost", "What each task loses as more edges are disabled")
SHARES = Sweep("faithfulness_shares", "circuit", "edges", "faithfulness", "Faithfulness as circuits grow")


def at_main_size(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the rows of the size that verdicts use."""
    return table[table.share == nearest(table.share, MAIN_SHARE)]


def task_grid(cells: pd.DataFrame, row: str, value: str, rows: list[str], columns: list[str]) -> NDArray:
    """Lay out the column `value` as a matrix, with these `rows` of the column `row` and these tasks."""
    grid = cells.pivot(index=row, columns="task", values=value)
    return grid.reindex(index=rows, columns=columns).to_numpy(float)


def _matrix_figure(results: Results, rows: int, columns: list[str]) -> tuple[Figure, Any]:
    cell = cell_size(len(columns))
    room = 0.075 * max(len(results.label(task)) for task in results.tasks)
    width, height = max(4.8, cell * len(columns)), max(2.5, 0.85 * cell * rows)
    return figure(width + 1.6 + room, height + 1.9 + 0.65 * room)


def _finish(results: Results, ax: Any, image: Any, columns: list[str], scale: str, cell: str) -> None:
    """Name the columns and the colours, and say above the matrix what a `cell` is."""
    results.label_axis(ax.xaxis, columns, **SLANTED)
    ax.set_xlabel("Task that is measured")
    ax.set_title(cell, pad=8)
    ax.set_aspect("auto")
    colour_bar(image, scale, shrink=0.6, aspect=25, pad=0.02)


def _set_apart(ax: Any, rows: int) -> None:
    """Leave a white gap under so many rows."""
    ax.axhline(rows - 0.5, color="black", linewidth=5)
    ax.axhline(rows - 0.5, color="white", linewidth=3)


def heat_map(results: Results, sweep: Sweep) -> Figure:
    """Draw what each task loses without each task's top neurons or edges, at the main size."""
    cells, tasks = at_main_size(results[sweep.table]), by_group(results)
    random = [sweep.random] * bool((cells[sweep.row] == sweep.random).any())
    values = task_grid(cells, sweep.row, sweep.value, tasks + random, tasks)
    fig, ax = _matrix_figure(results, len(values), tasks)
    image = draw_shares(ax, values)
    results.label_axis(ax.yaxis, tasks)
    mark_groups(results, ax, tasks)
    if random:
        ax.set_yticks([len(tasks)], random, minor=True, style="italic")
        _set_apart(ax, len(tasks))
    ax.set_ylabel(f"Task whose {sweep.units} are disabled")
    count, share = cells[sweep.units].max(), PERCENT(cells.share.iloc[0])
    cell = (
        f"A cell is the share of the column's task that is lost when\n"
        f"the top {count:,.0f} {sweep.units} ({share}) of the row's task are disabled"
    )
    _finish(results, ax, image, tasks, _LOST, cell)
    return results.titled(fig, f"Which tasks need the same {sweep.units}?")


def iou_neurons(results: Results) -> Figure:
    """Draw the IoU of the tasks' top neurons, at the main size."""
    cells, tasks = at_main_size(results["iou_neurons"]), by_group(results)
    fig, ax = _matrix_figure(results, len(tasks), tasks)
    image = draw_shares(ax, task_grid(cells, "circuit", "iou", tasks, tasks), is_iou=True)
    results.label_axis(ax.yaxis, tasks)
    mark_groups(results, ax, tasks)
    cell = f"A cell is the IoU of two tasks' top {PERCENT(cells.share.iloc[0])} of the neurons"
    if pd.notna(chance := cells.chance[cells.circuit != cells.task].mean()):
        cell += f"\nChance gives {chance:.2g} on average"
    _finish(results, ax, image, tasks, "IoU", cell)
    ax.set_xlabel("")
    return results.titled(fig, "Overlap of neurons")


def whole_answers(results: Results) -> Figure:
    """Draw every circuit's faithfulness on the tasks that were evaluated again on whole answers."""
    cells, tasks = results["faithfulness_whole_answers"], by_group(results)
    columns = [task for task in tasks if task in set(cells.task)]
    fig, ax = _matrix_figure(results, len(tasks), columns)
    values = task_grid(cells, "circuit", "faithfulness", tasks, columns)
    image = draw_cells(ax, values, is_iou=False, small=len(columns) > CROWDED)
    results.label_axis(ax.yaxis, tasks)
    ax.set_ylabel("Circuit of")
    _finish(results, ax, image, columns, "Faithfulness", "Cells are not divided by the diagonal")
    return results.titled(fig, "Faithfulness on whole answers")


def exclusive(results: Results) -> Figure:
    """Draw what the digit tasks lose without the neurons that only one operation's tasks use."""
    cells = at_main_size(results["lesions_exclusive"])
    operation = {name: task.operation for name, task in TASKS.items() if task.operation}
    operation |= dict(zip(cells.lesion, cells.operation, strict=True))
    columns = sorted(cells.task.unique(), key=lambda task: operation.get(task, "other"))
    kinds = [cells[cells.kind == kind].sort_values("operation", kind="stable") for kind in ("top", "random")]
    top, random = (kind.drop_duplicates("lesion") for kind in kinds)
    values = np.vstack([task_grid(k, "lesion", "lost", list(k.lesion.unique()), columns) for k in kinds])
    fig, ax = _matrix_figure(results, len(values), columns)
    image = draw_shares(ax, values)
    labels = [f"{results.label(row.lesion)} ({row.neurons:,.0f})" for row in top.itertuples()]
    labels += [f"random, as for {results.label(task)}" for task in random.lesion]
    ax.set_yticks(range(len(labels)), labels)
    mark_blocks(ax, [operation.get(task, "other") for task in columns], "top")
    mark_blocks(ax, [*top.operation, *["random"] * len(random)], "right")
    if len(random):
        _set_apart(ax, len(top))
    ax.set_ylabel("Task whose neurons are disabled (how many)")
    cell = (
        "A cell is the share of the column's task that is lost without the row's\n"
        f"top {PERCENT(cells.share.iloc[0])} of neurons, less those that rank high for the other operation"
    )
    _finish(results, ax, image, columns, _LOST, cell)
    return results.titled(fig, "Do some neurons serve only computing, or only copying?")


def _size_ticks(table: pd.DataFrame, units: str) -> dict[float, str]:
    """Label sizes that lie far enough apart for a small panel, with their counts where the table has them."""
    kept = spread_out(table.share, 0.28)
    if units in table:
        return {share: f"{table[units][table.share == share].max():,.0f}" for share in kept}
    return {share: PERCENT(share) for share in kept}


def _draw_task(ax: Any, results: Results, sweep: Sweep, cells: pd.DataFrame, task: str) -> None:
    """A mean over other tasks has no interval, since the table has one only for each of its cells."""
    source, groups = cells[sweep.row], results.competence.group
    own, alike = source == task, source.map(groups) == groups[task]
    others = "the other group's" if groups.nunique() < 3 else "other groups'"
    lines = {
        f"its own {sweep.units}": own,
        "those of other tasks in its group (mean)": alike & ~own,
        f"those of {others} tasks (mean)": source.isin(results.tasks) & ~alike,
        sweep.random: source == sweep.random,
    }
    colours = (*COLOURS[:3], COLOURS[-1])
    for (label, chosen), colour, marker in zip(lines.items(), colours, MARKERS, strict=False):
        columns = [sweep.value, f"{sweep.value}_low", f"{sweep.value}_high"]
        curve = cells[chosen].groupby("share")[columns].mean()
        if curve[sweep.value].notna().any():
            errors = None if label.endswith("(mean)") else error_bars(curve, sweep.value)
            style = {"color": colour, "marker": marker, "markersize": 3.5, "linewidth": 1.2, "label": label}
            ax.errorbar(curve.index, curve[sweep.value], errors, elinewidth=0.8, **style)


def curves(results: Results, sweep: Sweep) -> Figure:
    """Draw a panel for each task, with curves over size for its own units, other tasks' and random ones."""
    table = results[sweep.table].replace([np.inf, -np.inf], np.nan)
    table = table.rename(columns={end: f"{sweep.value}_{end}" for end in ("low", "high")})
    tasks, ticks = by_group(results), _size_ticks(table, sweep.units)
    columns = 6 if len(tasks) > CROWDED else 5
    fig, axes = panels(len(tasks), columns, (1.7, 1.45))
    for number, (task, ax) in enumerate(zip(tasks, axes, strict=True)):
        _draw_task(ax, results, sweep, table[table.task == task], task)
        weight = "bold" if results.in_first_group(task) else "normal"
        ax.set_title(textwrap.fill(results.label(task), 22), fontsize=9, fontweight=weight)
        for level in (0, 1):
            ax.axhline(level, color="grey", linestyle=":", linewidth=0.8, zorder=0)
        ax.set(xscale="log", xlim=(table.share.min() / 1.4, table.share.max() * 1.4))
        ax.minorticks_off()
        ax.set_xticks(list(ticks), ticks.values())
        # An unsolved task may divide by almost zero, so a panel's scale grows without the others'.
        drawn = np.concatenate([line.get_xydata()[:, 1] for line in ax.lines])
        ax.set_ylim(1.15 * min(np.nanmin(drawn), -0.12), 1.15 * np.nanmax(drawn))
        ax.yaxis.set(major_locator=MaxNLocator(4, steps=[1, 5, 10]), major_formatter="{x:g}")
        ax.tick_params(labelsize=8)
        if number >= len(tasks) - columns:
            ax.set_xlabel(f"{sweep.units.capitalize()} {'disabled' if sweep.value == 'lost' else 'kept'}")
    fig.supylabel(
        f"{'Share lost' if sweep.value == 'lost' else 'Faithfulness'}, with 95% intervals", fontsize=9
    )
    legend_above(fig, 2)
    return results.titled(fig, sweep.title)
