import pytest

from innerworks.pipeline.errors import InputError
from innerworks.pipeline.files import read_table, write_json, write_metrics
from innerworks.report.comparison import RunSummary, differing_params, write_comparison


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("innerworks.report.comparison.save", lambda fig, stem: None)


def test_experiments_revisions_and_folders_side_by_side(toy, shell, capsys):
    shell.innerworks("export", "kept", "--study", "circuits")
    shell.dvc("exp", "run", "--name", "wide", "-S", "circuits.share=0.8", "-S", "model=$llama$")
    capsys.readouterr()
    shell.innerworks("compare", "HEAD", "wide", "kept", "--out", "out")

    table = read_table(toy / "out/circuits.csv")
    assert table[["run", "model", "iou.calc_calc"]].to_numpy().tolist()[:4] == [
        ["HEAD", "gpt2", 0.5],
        ["wide", "$llama$", 0.8],
        ["results/kept", "gpt2", 0.5],
        ["published", "Llama-3.1-8B", 0.299],
    ]
    params = read_table(toy / "out/params.csv").set_index("param")
    assert params["wide"].to_dict() == {"circuits.share": "0.8", "model": "$llama$"}
    compgen = read_table(toy / "out/compgen.csv").set_index(["task", "model", "run"])
    assert compgen.loc["MT", "base", "wide"]["pp_iobj"] == 3
    assert compgen.loc["MT", "PP-IOBJ subnetwork", "HEAD"]["pp_iobj"] == 90
    assert compgen.loc["MT", "base", "published"]["pp_iobj"] == 47.0
    assert ">$llama$<" in (toy / "out/circuits.svg").read_text(encoding="utf-8")
    assert "circuits.share" in capsys.readouterr().out


def test_params_edited_after_a_run_are_not_credited_with_its_metrics(toy, shell, undrawn, caplog):
    shell.innerworks("export", "kept")
    (toy / "params.yaml").write_text((toy / "params.yaml").read_text().replace("gpt2", "llama"))
    shell.innerworks("compare")
    table = read_table(toy / "dvc_plots/compare/circuits.csv")
    assert table[["run", "model"]].to_numpy().tolist()[:2] == [
        ["workspace", "gpt2"],
        ["results/kept", "gpt2"],
    ]
    assert "changed after the run (model)" in caplog.text


def test_folders_need_no_project_and_no_params(tmp_path, shell, monkeypatch, undrawn, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("a", "b"):
        write_metrics(f"{name}/metrics/circuits.json", "circuits", {"iou": {"calc_calc": 0.25, "p": None}})
        write_json(
            f"{name}/metrics/circuits/model.json", "model-source", {"id": "org/m", "revision": name * 3}
        )
    shell.innerworks("compare", "a", "b", "--out", "out")
    assert list(read_table("out/circuits.csv").loc[0, ["model", "iou.calc_calc"]]) == ["org/m", 0.25]
    assert read_table("out/params.csv").to_numpy().tolist() == [["model.revision", "aaa", "bbb"]]
    assert "No params.yaml in a, b" in capsys.readouterr().out


def test_unusable_runs_are_named(toy, shell):
    with pytest.raises(InputError, match="'nothing' is no experiment"):
        shell.innerworks("compare", "nothing")
    (toy / "metrics/circuits.json").write_text('{"circuits": {"format_version": 9}}')
    with pytest.raises(InputError, match="workspace: metrics/circuits.json has format version 9"):
        shell.innerworks("compare", "workspace")
    (toy / "metrics/circuits.json").write_text("{")
    with pytest.raises(InputError, match="damaged"):
        shell.innerworks("compare", "workspace")


def test_only_params_behind_the_metrics_count():
    def run(label, studies, n):
        params = {"run.threads": n, "compgen.epochs": n, "circuits.steps": n, "model": "gpt2"}
        return RunSummary(label, dict.fromkeys(studies, {}), params)

    table = differing_params([run("a", ["circuits"], 1), run("b", ["circuits", "compgen"], 2)])
    assert table.to_numpy().tolist() == [["circuits.steps", "1", "2"]]


def test_other_groups_do_not_pass_for_the_papers(tmp_path, undrawn):
    run = RunSummary("own", {"circuits": {}}, {"circuits.statistics.groups": ["facts", "language"]})
    assert "own compares facts (calc) with language (lang)" in write_comparison([run], tmp_path)
