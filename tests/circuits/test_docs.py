import re
import shutil
from pathlib import Path

import pytest

from innerworks import circuits
from innerworks.core.errors import InputError
from innerworks.core.files import read_table
from innerworks.standalone import run_circuits

PAIRS = Path(__file__).parent / "reference" / "pairs"
DOCS = Path(__file__).parents[2] / "docs"


def run_page(name):
    """Run a page's blocks in order, and return the names that they define."""
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / name).read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    return names


@pytest.mark.slow
def test_the_readmes_example_finds_a_faithful_circuit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert len(run_page("../README.md")["circuit"]) == 812
    printed = re.search(r"Faithfulness\(([\d.]+)", capsys.readouterr().out)
    assert float(printed[1]) == pytest.approx(0.92, abs=0.01)
    assert Path("agreement.png").exists()


@pytest.mark.slow
def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PAIRS / "sva.csv", "agreement.csv")
    shutil.copy(PAIRS / "gender.csv", "pronouns.csv")
    names = run_page("how-to/circuits-from-python.md")
    assert circuits.read_eap_graph("agreement.json")[1] == names["found"]["agreement"].prune()
    assert 0 < names["result"].interval.low < names["result"].value < names["result"].interval.high
    assert names["difference"].interval.low > 0 and (names["effects"].low > 0).all()
    assert "alignment" in names["shown"] and "span end" in set(names["spans"].position)
    assert Path("sizes.pdf").read_bytes().startswith(b"%PDF")
    assert "Cross-task faithfulness" in names["page"].read_text(encoding="utf-8")
    assert read_table("my-study/metrics/circuits/competence.csv").pairs.tolist() == [8, 8]
    with pytest.raises(InputError, match="nothing is overwritten"):
        run_circuits("distilbert/distilgpt2", names["tasks"], "my-study")

    Path("my-study").rename("mine")
    run_page("how-to/read-the-report.md")
    assert "Every IoU" in Path("mine/plots/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_explorers_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in {"agreement": "sva", "pronouns": "gender"}.items():
        Path(f"{name}.csv").write_text("\n".join((PAIRS / f"{source}.csv").read_text().splitlines()[:5]))
    assert list(run_page("how-to/explore-a-circuit.md")["tasks"]) == ["agreement", "pronouns"]
    assert '"pronouns"' in Path("explorer.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_tutorial_finds_the_published_ioi_circuit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_page("tutorials/circuits.md")
    roles = names["roles"].set_index("head")
    at_the_end = ["a9.h9", "a9.h6", "a10.h0", "a10.h7", "a11.h10", "a7.h9", "a8.h6", "a8.h10"]
    assert set(roles.position[at_the_end]) == {-1} and set(roles.position[["a5.h5", "a3.h0"]]) == {-5}
    assert set(roles.index[roles.score < 0]) >= {"a10.h7", "a11.h10"}
    assert names["knocked_out"] == pytest.approx({"name movers": 0.97, "S-inhibition": 0.09}, abs=0.01)
    assert names["faithfulness"] > 0.8
    assert Path("ioi.png").exists() and Path("ioi.html").exists()


@pytest.mark.slow
def test_the_tutorial_takes_greater_than_from_its_circuit_to_its_neurons(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_page("tutorials/neurons.md")
    assert names["result"].value == pytest.approx(0.93, abs=0.01)
    assert set(names["effects"].nlargest(2, "effect").name) == {"m9", "m10"}
    assert names["decades"].index[0] == "m10.n2326"
    assert names["decades"].loc["m10.n2326", "10"] < -6 < 0 < names["decades"].loc["m10.n2326", "90"]
    assert names["lesioned"].lost == pytest.approx(0.69, abs=0.01)
    assert names["table"].lost.abs().max() < 0.015
    assert Path("greater-than.png").exists()
