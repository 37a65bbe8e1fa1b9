"""Figures of the controls: floors and ceilings, circuit size, and exact patching."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from innerworks.report.circuits.results import Results, error_bars
from innerworks.report.style import COLOURS, MARKERS, figure

_PERCENT = FuncFormatter(lambda share, _: f"{100 * share:g}%")
_PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


def task_panels(results: Results, height: float, **options: Any) -> tuple[Figure, Iterator[tuple[str, Any]]]:
    """A figure with a titled panel for each task, five to a row."""
    columns = min(5, len(results.tasks))
    rows = math.ceil(len(results.tasks) / columns)
    fig, axes = figure(max(7, 1 + 2 * columns), 0.9 + height * rows, rows, columns, squeeze=False, **options)
    for ax in axes.flat[len(results.tasks) :]:
        ax.set_axis_off()
    for task, ax in zip(results.tasks, axes.flat, strict=False):
        results.label_panel(ax, task)
    return fig, zip(results.tasks, axes.flat, strict=False)


def baselines(results: Results) -> Figure:
    """Each task's faithfulness and IoU between their floors and ceilings."""
    table, overlaps = results["baselines"], results["iou"]
    places = np.arange(len(table))
    fig, (left, right) = figure(9.5, 2.2 + 0.32 * len(table), 1, 2, sharey=True)
    core = f"shared core ({table.core_edges.iloc[0]} of {table.circuit_edges.iloc[0]} edges)"
    applies = {"own": True, "core": len(table) > 1, "random": table.random.notna().any()}
    for number, (name, label) in enumerate(
        {"own": "own circuit", "core": core, "random": "matched random"}.items()
    ):
        if not applies[name]:
            continue
        errors = error_bars(table, name, f"{name}_low", f"{name}_high")
        left.errorbar(
            table[name], places, xerr=errors, fmt=MARKERS[number], color=COLOURS[number], label=label
        )
    others = overlaps[overlaps.circuit != overlaps.task]
    right.plot(
        table.split_half_iou, places, MARKERS[0], color=COLOURS[0], label="itself, split-half (ceiling)"
    )
    if len(others):
        right.plot(
            others.iou, others.task.map(results.tasks.index), "|", color="black", label="each other task"
        )
    right.plot(table.chance_iou, places, MARKERS[2], color=COLOURS[2], label="matched random (floor)")
    for ax, label in ((left, "Faithfulness, with 95% intervals"), (right, "IoU")):
        ax.set_xlabel(label)
        ax.grid(axis="y", color="0.92")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize=8)
    low, high = left.get_xlim()
    left.set_xlim(np.clip(low, -1, 0), np.clip(high, 1, 2))
    right.set_xlim(0, 1)
    results.label_axis(left.yaxis, results.tasks)
    left.invert_yaxis()
    results.sign(fig, "Floors and ceilings")
    return fig


def iou_by_size(results: Results) -> Figure:
    """Mean IoU within and between the groups, over the circuits' size."""
    table = results["iou_by_size"]
    fig, ax = figure(7, 4.2)
    lines = {
        "split_half": "a task with itself (split-half)",
        "within": "within the first group",
        "between": "between the groups",
        "chance": "matched random",
    }
    for marker, colour, (column, label) in zip(MARKERS, COLOURS, lines.items(), strict=False):
        if table[column].notna().any():
            ax.plot(table.share, table[column], marker=marker, color=colour, label=label)
    ax.set(xscale="log", xlabel="Circuit size, of all edges", ylabel="Mean IoU", ylim=(0, 1.02))
    ax.xaxis.set_major_formatter(_PERCENT)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    results.sign(fig, "Overlap over circuit size")
    return fig


def faithfulness_by_size(results: Results) -> Figure:
    """Each task's faithfulness over its circuit's size, for both rankings."""
    table, areas = results["faithfulness_by_size"], results["areas"].set_index("task")
    fig, panels = task_panels(results, 2.6, sharex=True)
    for task, ax in panels:
        for marker, (ranking, area) in zip(MARKERS, (("absolute", "cmd"), ("signed", "cpr")), strict=False):
            curve = table[(table.task == task) & (table.ranking == ranking)]
            label = f"{ranking}: {area.upper()} {areas[area][task]:.2f}"
            ax.plot(curve.share, curve.faithfulness, marker=marker, markersize=3, label=label)
            ax.fill_between(curve.share, curve.low, curve.high, alpha=0.2)
        ax.axhline(1, color="grey", linestyle=":")
        ax.set(xscale="log", xticks=[0.001, 0.01, 0.1, 1])
        ax.tick_params(labelbottom=True)
        ax.xaxis.set_major_formatter(_PERCENT)
        ax.legend(fontsize=8, loc="upper center", bbox_to_anchor=(0.5, -0.12), handlelength=1)
    results.sign(fig, "Own-task faithfulness over circuit size, by absolute and by signed score")
    return fig


def scorers(results: Results) -> Figure:
    """Each scorer's estimates against the exact effects."""
    edges, correlations = results["exact_edges"], results["scorers"].set_index(["task", "scorer"])
    solved = edges.task.map(results.competence.solved)
    fig, axes = figure(8.5, 4.8, 1, 2, sharex=True, sharey=True)
    for ax, (scorer, name) in zip(axes, {"eap-ig": "EAP-IG", "eap": "Plain EAP"}.items(), strict=True):
        ax.plot(edges.exact[solved], edges[scorer][solved], "o", markersize=3, label="solved tasks")
        if not solved.all():
            ax.plot(edges.exact[~solved], edges[scorer][~solved], "x", markersize=4, label="† not solved")
            ax.legend()
        reach = float(edges[["exact", "eap-ig", "eap"]].abs().max().max())
        ax.plot([-reach, reach], [-reach, reach], ":", color="grey")
        ax.set_xscale("symlog", linthresh=1e-3)
        ax.set_yscale("symlog", linthresh=1e-3)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(_PLAIN)
        ax.tick_params(axis="x", rotation=45)
        pooled = correlations.loc[("(all)", scorer)]
        ax.set(
            title=f"{name}: Pearson {pooled.pearson:.2f}, Spearman {pooled.spearman:.2f}",
            xlabel="Exact effect",
        )
    axes[0].set_ylabel("Score")
    results.sign(fig, "Scores against exact patching of sampled edges")
    return fig
