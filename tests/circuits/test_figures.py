"""The layout of figures, drawn from the kept run that has every control."""

from pathlib import Path

import pytest
from matplotlib import font_manager

from innerworks.report import style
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


@pytest.fixture
def installed(monkeypatch):
    """The list of the system's font files, empty to begin with."""
    files = []
    monkeypatch.setattr(style, "_installed", lambda: files)
    style._say_that_none_is_installed.cache_clear()
    return files


def png_titled(title, folder):
    fig, ax = style.figure(1, 1)
    ax.set_axis_off()
    ax.set_title(title)
    style.save(fig, folder / "figure")
    return (folder / "figure.png").read_bytes()


@pytest.mark.filterwarnings("error")
def test_an_installed_font_draws_what_the_default_one_lacks(installed, tmp_path):
    """Matplotlib ships a font with one hiragana, which stands in for a Japanese one."""
    installed += [str(tmp_path / "gone.ttf"), font_manager.findfont("STIXGeneral")]
    with_font = png_titled("の", tmp_path)
    installed.clear()
    with pytest.warns(UserWarning, match="No installed font"):
        assert png_titled("の", tmp_path) != with_font


def test_a_missing_font_is_mentioned_once(installed, tmp_path, recwarn):
    for title in ("agreement", "一致", "代名詞"):
        png_titled(title, tmp_path)
    (warning,) = recwarn
    assert "Noto Sans CJK" in str(warning.message)
