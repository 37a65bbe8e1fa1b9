"""Figures of the tests of calculation and of numbers, each with the other held fixed."""

from matplotlib.figure import Figure

from innerworks.report.circuits.results import Results, error_bars
from innerworks.report.style import COLOURS, MARKERS, figure

_FACTORS = {
    "calculation": "Calculation, numbers held fixed",
    "numbers": "A number as the answer, calculation held fixed",
}


def effects(results: Results) -> Figure:
    """Each factor's effect on each matrix, with its exact interval and p."""
    table = results["crossed_tests"]
    table = table[table.tasks == ("solved" if (table.tasks == "solved").any() else "all")]
    is_iou = table.measure.str.startswith("iou")
    panels = {"Effect on faithfulness or necessity": table[~is_iou], "Effect on IoU": table[is_iou]}
    panels = {label: part for label, part in panels.items() if len(part)}
    heights = [part.measure.nunique() + 0.5 for part in panels.values()]
    fig, axes = figure(8, 1.9 + 0.45 * sum(heights), len(panels), 1, height_ratios=heights, squeeze=False)
    for ax, (label, part) in zip(axes.flat, panels.items(), strict=True):
        measures = list(part.measure.unique())
        places = part.measure.map(measures.index) + part.factor.map({"calculation": -0.18, "numbers": 0.18})
        for (factor, name), colour, marker in zip(_FACTORS.items(), COLOURS, MARKERS, strict=False):
            if len(rows := part[part.factor == factor]):
                errors, style = error_bars(rows, "effect", "low", "high"), {"color": colour, "capsize": 2}
                ax.errorbar(rows.effect, places[rows.index], xerr=errors, fmt=marker, label=name, **style)
        notes = ax.secondary_yaxis("right")
        # Only a test that can reject has an interval.
        doubts = part.low.isna().map({True: ": too few to tell", False: ""})
        tests = zip(part.p, part.relabellings, doubts, strict=True)
        notes.set_yticks(places, [f"p = {p:.2g} of {ways:,} ways{doubt}" for p, ways, doubt in tests])
        notes.tick_params(length=0, labelsize=8)
        ax.axvline(0, color="grey", linestyle=":")
        ax.set_yticks(
            range(len(measures)), [measure.replace("_", ", ", 1).replace("_", " ") for measure in measures]
        )
        ax.set(xlabel=label, ylim=(len(measures) - 0.5, -0.5))
    axes.flat[0].legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    results.sign(fig, f"Calculation or numbers? Over {table.tasks.iloc[0]} tasks, with exact 90% intervals")
    return fig


def power(results: Results) -> Figure:
    """How often each test finds an effect that is planted in this run's matrices."""
    table = results["power"]
    fig, axes = figure(8, 3.8, 1, 2, sharey=True)
    for ax, (measure, label) in zip(
        axes, {"faithfulness": "faithfulness", "iou": "IoU"}.items(), strict=True
    ):
        for (factor, name), colour, marker in zip(_FACTORS.items(), COLOURS, MARKERS, strict=False):
            if len(rows := table[(table.measure == measure) & (table.factor == factor)]):
                ax.plot(rows.effect, rows.power, marker=marker, color=colour, label=name)
        ax.axhline(0.05, color="grey", linestyle=":")
        ax.set(xlabel=f"Planted effect on {label}", ylim=(-0.02, 1.02))
    axes[0].set_ylabel("Share of simulations with p at most 0.05")
    axes[1].legend(loc="lower right", bbox_to_anchor=(1, 1), fontsize=8)
    results.sign(fig, "Power of the exact tests")
    return fig
