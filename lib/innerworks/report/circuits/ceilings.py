"""Figures of how alike two circuits can be at best: those of one task, from other pairs or in other words."""

import numpy as np
from matplotlib.figure import Figure

from innerworks.report.circuits.results import Results, error_bars
from innerworks.report.style import COLOURS, MARKERS, figure


def iou_by_pairs(results: Results) -> Figure:
    """IoU over the number of pairs: a thin line for each task, and a thick one for all."""
    table = results["iou_by_pairs"]
    fig, ax = figure(7, 4.2)
    lines = {"itself": "a task with itself, on other pairs", "others": "a task with the others"}
    means = table.groupby(table.groupby("task").cumcount())[["pairs", *lines]].mean()
    for (column, label), colour, marker in zip(lines.items(), COLOURS, MARKERS, strict=False):
        for _, rows in table.groupby("task"):
            ax.plot(rows.pairs, rows[column], color=colour, linewidth=0.6, alpha=0.5)
        if means[column].notna().any():
            ax.plot(means.pairs, means[column], color=colour, marker=marker, linewidth=2, label=label)
    ax.set(xscale="log", xlabel="Pairs that find each circuit", ylabel="IoU", ylim=(0, 1.02))
    ax.set_xticks(means.pairs, [f"{count:.0f}" for count in means.pairs])
    ax.minorticks_off()
    if means[list(lines)].notna().any(axis=None):
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    results.sign(fig, "Overlap over the number of pairs")
    return fig


def reworded(results: Results) -> Figure:
    """Each task's overlap with its own second wording, beside its overlap with each other task."""
    table = results["reworded"]
    tasks = list(table.task)
    fig, axes = figure(9.5, 2.2 + 0.32 * len(tasks), 1, 2, sharey=True)
    panels = {"iou": ("iou", "IoU"), "faithfulness": ("second_on_main", "Faithfulness on this task")}
    for ax, (measure, (column, label)) in zip(axes, panels.items(), strict=True):
        cells = results[measure]
        cells = cells[(cells.circuit != cells.task) & cells.task.isin(tasks)]
        ax.plot(
            cells[measure], cells.task.map(tasks.index), "|", color="black", label="each other task's circuit"
        )
        errors = error_bars(table, column, f"{column}_low", f"{column}_high")
        ax.errorbar(table[column], np.arange(len(tasks)), xerr=errors, fmt="o", label="its own, reworded")
        ax.set_xlabel(label)
        ax.grid(axis="y", color="0.92")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize=8)
    axes[0].set_xlim(0, 1)
    axes[1].set_xlim(np.clip(axes[1].get_xlim(), -1, 2))
    results.label_axis(axes[0].yaxis, tasks)
    axes[0].invert_yaxis()
    results.sign(fig, "Each task against itself in other words")
    return fig
