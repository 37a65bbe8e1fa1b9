"""A corpus with many generalisation sets: the mean over them, and figures that stay of a size to look at."""

from pathlib import Path

import pandas as pd
import pytest

from innerworks.analysis.compgen import summary
from innerworks.core.files import read_table
from innerworks.project import comparison
from innerworks.report.compgen import charts, summaries
from innerworks.report.compgen.figures import drawings
from innerworks.report.compgen.names import MEASURES

RELEASED = Path(__file__).parents[1] / "release/e4ed7a3/run/metrics/compgen"
MOST_PIXELS = 2600


def scores(names, seeds=(0,)):
    rows = [
        ("sp", seed, name, 10 * (number + 1), 100 * number / len(names), None, 100.0 - seed)
        for seed in seeds
        for number, name in enumerate(["test", *names])
    ]
    columns = ["task", "seed", "category", "sentences", *MEASURES]
    return summary.with_means(pd.DataFrame(rows, columns=columns).astype({"order_invariant": float}))


def pixels(figure):
    return max(figure.get_size_inches() * figure.dpi)


def test_the_mean_is_over_the_sentences_of_every_category_but_test():
    rows = scores(["half", "all"], seeds=(0, 2))
    metrics = {"sp": {"base": {}}}
    summary.add_to_headline(metrics, rows)
    assert metrics["sp"]["base"] == {"whole-gen": (20 * 50 + 30 * 100) / 50}
    assert summaries.categories(rows).to_numpy().tolist()[:2] == [
        ["SP", "Whole generalisation set", 50, "80.0 ± 0.0", "99.0 ± 1.4"],
        ["SP", "Test", 10, "0.0 ± 0.0", "99.0 ± 1.4"],
    ]
    (ax,) = charts.category_chart(rows).axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["all", "half"]
    assert [bar.get_width() for bar in ax.patches] == [100, 50, 99, 99]
    assert ax.get_legend().get_texts()[0].get_text() == "Exact match: mean 80.0"


def test_the_chart_by_category_is_bounded():
    assert pixels(charts.category_chart(scores([f"set_{n}" for n in range(150)]))) <= MOST_PIXELS


def with_patterns(names):
    """The released run's tables, with its first pattern's rows under each of these names."""
    results = {}
    for path in RELEASED.glob("*.csv"):
        table = read_table(path, text=("pattern", "split", "value"))
        if "pattern" in table:
            table = table[~table.eq("pp_subj").any(axis=1)]
            copies = [table.replace("pp_iobj", name, regex=True) for name in names]
            table = pd.concat(copies).drop_duplicates()
        results[path.stem] = table
    return results


def test_figures_are_cut_into_parts_that_hold_every_category():
    names = [f"set_{n}" for n in range(8)]
    figures = {drawing.stem: drawing for drawing in drawings(with_patterns(names))}
    assert max(d.rows["pattern"].nunique() for d in figures.values() if "pattern" in d.rows) == 6
    parts = [figures[f"mask_controls{end}"] for end in ("", "_2")]
    assert [name for part in parts for name in part.rows["pattern"].unique()] == names
    assert parts[1].title.endswith("(2 of 2)")
    assert pixels(parts[0].draw(parts[0].rows)) <= MOST_PIXELS


def test_a_comparison_draws_the_mean_of_many_categories(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(comparison, "save", lambda figure, stem: drawn.append(figure))
    metrics = {"sp.base.test": 99, "sp.base.whole-gen": 0}
    for n in range(41):
        metrics |= {f"sp.base.set_{n}": n, f"sp.set_{n}_sub.gen": 2 * n, f"sp.set_{n}_sub.test": 5}
    comparison.write_comparison([comparison.RunSummary("run", {"compgen": metrics}, {})], tmp_path)
    assert [bar.get_width() for bar in drawn[0].axes[0].patches] == pytest.approx([20, 40])
    assert pixels(drawn[0]) <= MOST_PIXELS
