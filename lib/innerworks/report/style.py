"""One look for every figure: legible in print and to colour-blind readers, and the same bytes each time."""

import io
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image

from innerworks.core.files import atomic
from innerworks.report.fonts import fonts_for

# Okabe and Ito's palette. Colour is never the only cue: bars also get a hatch, and lines a marker.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
# Dots and rings come last: an SVG spells out each one, and that can make a figure several times as large.
HATCHES = ("", "///", "---", "xxx", "\\\\\\", "+++", "...", "ooo")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
_DPI = 130

matplotlib.rcParams.update(
    {
        "font.size": 9,
        "font.sans-serif": ["DejaVu Sans", "Verdana"],  # an SVG repeats this list for every label
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(color=COLOURS),
        "legend.frameon": False,
        "image.cmap": "cividis",
        "text.parse_math": False,  # a user's "$" stays a dollar sign
        "svg.fonttype": "none",
        "svg.hashsalt": "innerworks",
    }
)


def figure(
    width: float, height: float, rows: int = 1, columns: int = 1, **options: Any
) -> tuple[Figure, Any]:
    """A figure of this size in inches and its axes, as `pyplot.subplots` gives them, with no global state."""
    fig = Figure(figsize=(width, height), dpi=_DPI, layout="constrained")
    return fig, fig.subplots(rows, columns, **options)


def save(fig: Figure, stem: str | Path) -> None:
    """Write `stem`.png and `stem`.svg."""
    drawn = io.BytesIO()
    with fonts_for(fig):
        # Left alone, each `savefig` would lay the figure out again and draw it once more to find its edges.
        if engine := fig.get_layout_engine():
            engine.execute(fig)
        fig.set_layout_engine(None)
        box = fig.get_tightbbox().padded(0.1)  # the layout of square cells can push a label over the edge
        with atomic(f"{stem}.svg") as partial:
            fig.savefig(partial, format="svg", bbox_inches=box, metadata={"Date": None, "Creator": None})
        fig.savefig(drawn, format="tiff", bbox_inches=box)  # not compressed, since it is only passed on
    image = Image.open(drawn).convert("RGB")
    # Figures are kept in git, and a palette saves two thirds of the room. It would blur a colour scale.
    if not any(axes.images for axes in fig.axes):
        image = image.quantize(256, Image.Quantize.MAXCOVERAGE)
    with atomic(f"{stem}.png") as partial:
        image.save(partial, format="png", dpi=(_DPI, _DPI), optimize=True)
