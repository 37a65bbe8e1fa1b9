"""Git holds the figures that the docs or `dvc plots diff` need, as PNG, and no others."""

import re
import subprocess
from pathlib import Path

import pytest

from innerworks.core.params import read_yaml
from innerworks.report.contents import TRACKED, copy_for_git
from stages import circuits_report, compgen_report

ROOT = Path(__file__).parents[2].resolve()
STAGES = {"circuits": circuits_report, "compgen": compgen_report}
IMAGE = r"\.(?:png|svg|pdf|jpe?g|gif)"


@pytest.fixture(scope="module")
def tracked():
    if not (ROOT / ".git").exists() or not (ROOT / "dvc.lock").exists():
        pytest.skip("a source archive has no results")
    names = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, check=True, capture_output=True, text=True)
    return {ROOT / name for name in names.stdout.split("\0") if name}


def test_git_tracks_the_figures_that_are_linked_or_compared_and_no_others(tracked):
    linked = {
        (page.parent / link).resolve()
        for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))
        for link in re.findall(rf'(?:\]\(|src=")([^\s:)"]+{IMAGE})', page.read_text(encoding="utf-8"))
    }
    compared = {
        ROOT / TRACKED / study / f"{name}.png" for study, stage in STAGES.items() for name in stage.TRACKED
    }
    images = {file for file in tracked if re.fullmatch(IMAGE, file.suffix)}
    assert linked and linked <= images <= linked | compared
    assert {file.suffix for file in images} == {".png"}
    assert {file for file in tracked if file.is_relative_to(ROOT / "plots")} <= compared
    assert all(f"{TRACKED}/{study}" in read_yaml(ROOT / "dvc.yaml")["plots"] for study in STAGES)


def test_the_tracked_tree_is_under_16_mb(tracked):
    assert sum(file.stat().st_size for file in tracked if file.exists()) < 16e6


def test_a_figure_that_a_run_lacks_leaves_no_earlier_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (drawn := Path("plots/circuits")).mkdir(parents=True)
    for name in ("a.png", "a.svg", "b.png", "c.png"):
        (drawn / name).write_text(name)
    copy_for_git("circuits", ["a", "b"])
    (drawn / "b.png").unlink()
    copy_for_git("circuits", ["a", "b"])
    assert {file.name: file.read_text() for file in Path(TRACKED, "circuits").iterdir()} == {"a.png": "a.png"}
