"""The layout of figures, drawn from the kept run that has every control."""

from pathlib import Path

import pytest

from innerworks.report.circuits import controls, overlap
from innerworks.report.circuits.results import Results


@pytest.fixture(scope="module")
def results():
    return Results(Path(__file__).parents[2] / "results/smollm2-1.7b/metrics/circuits")


@pytest.mark.parametrize("draw", [controls.faithfulness_by_size, controls.baselines, controls.iou_by_size])
def test_no_legend_covers_data(results, draw):
    fig = draw(results)
    fig.draw_without_rendering()
    for legend in (ax.get_legend() for ax in fig.axes):
        assert not any(legend.get_window_extent().overlaps(ax.bbox) for ax in fig.axes)


def test_the_key_explains_bold_only_where_tasks_are_named(results):
    assert overlap.dendrogram(results).get_supxlabel() == "Bold: calculation tasks.  All tasks are solved."
    assert controls.scorers(results).get_supxlabel() == "All tasks are solved."


def test_a_cell_that_rounds_to_zero_has_no_sign(results):
    assert results["faithfulness"].normalised.between(-0.005, 0, inclusive="neither").any()
    cells = {
        text.get_text() for text in overlap.heat_map(results, name="faithfulness", title="").axes[0].texts
    }
    assert "0.00" in cells
    assert "-0.00" not in cells
