"""`innerworks circuits` from the files to the page, on a tiny random model. No figure is rendered."""

import errno
import json
import re
import shutil
import sys
from pathlib import Path

import pytest

import innerworks
from innerworks import circuits, standalone
from innerworks.analysis.circuits import findings
from innerworks.circuits.study.params import OwnTask
from innerworks.circuits.tasks.pairset import PairSet
from innerworks.core.errors import InputError
from innerworks.core.files import read_json, read_table
from innerworks.pipeline.stage import Run
from innerworks.project.out_folder import claimed
from innerworks.project.params import load_params
from innerworks.project.runs import differing_params, load_runs
from innerworks.report.circuits import build
from stages import read_pairs

RELEASE = Path(__file__).parents[1] / "release/e4ed7a3"
BAD_ROWS = "The keys,The key,is,is\nThe old keys,The key,are,is\nThe keys,The key,,is\n"
DROPPED = {
    "an empty cell": 1,
    "an answer is both correct and incorrect": 1,
    "the prompts differ in token length": 1,
}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    """`model` has a chat template, and `sva.csv` three bad rows after eight good ones."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASE / "run/language-model", "model")
    Path("model/chat_template.jinja").write_text("Maria said {{ messages[0].content }} John said")
    Path("sva.csv").write_text((RELEASE / "run/own.csv").read_text() + BAD_ROWS)

    def save(fig, stem):
        Path(f"{stem}.svg").write_text("<svg/>")

    monkeypatch.setattr(build, "save", save)


@pytest.mark.filterwarnings("ignore::innerworks.core.errors.InputWarning")
def test_lesions_that_were_asked_for_are_printed(shell, capsys):
    options = "--out o --share 0.3 --steps 1 --device cpu --skip-unusable --control lesions=0.2"
    shell.innerworks("circuits", "model", "sva.csv", *options.split())
    printed = capsys.readouterr().out.partition("task that is lost without")[2]
    own, random = read_table("o/metrics/circuits/lesions.csv").lost
    assert f"sva {own:z.2f} random neurons {random:z.2f}" in " ".join(printed.split())


@pytest.mark.filterwarnings("ignore::innerworks.core.errors.InputWarning")
def test_one_task_is_previewed_and_ends_with_its_numbers(shell, capsys, monkeypatch):
    monkeypatch.setattr(findings, "NEGLIGIBLE", 1.0)
    options = "--out o --share 0.3 --steps 1 --device cpu --skip-unusable --chat --reply the"
    shell.innerworks("circuits", "model", "sva.csv", *options.split())
    before, *after = capsys.readouterr().out.split("\n\n")
    pairs = PairSet.load("o/pairs/own/sva.json")
    assert pairs.source["dropped"] == DROPPED
    assert all(pair.clean.startswith("Maria said The") for pair in pairs.find + pairs.evaluate)
    assert before.startswith("sva: 8 pairs, scored by logit_diff") and '" are"' in before

    model = circuits.load_model("model")
    circuit = circuits.Scores.load("o/scores/sva.safetensors").top(0.3)
    assert f" {circuits.faithfulness(model, pairs.evaluate, circuit).value:z.2f} " in after[0]
    assert "sva ‡" in after[0] and str(Path("o/plots/report.html")) in after[-1]

    expected, examples = (
        circuits.preview(model, pairs.evaluate),
        read_table("o/metrics/circuits/examples.csv"),
    )
    assert examples.correct.tolist() == expected.correct.head(3).tolist()
    assert examples.mean_probability.tolist() == pytest.approx([expected.probability.mean()] * 3, rel=1e-4)
    page = Path("o/plots/report.html").read_text(encoding="utf-8")
    assert "What was scored" in page and "almost no probability" in page and "an empty cell" in page
    assert "Llama-3.1" not in page
    prompts = read_table("o/metrics/circuits/example_prompts.csv")
    assert prompts.corrupted_prompt.tolist() == [pair.corrupted for pair in pairs.evaluate[:3]]
    assert all(prompt in page for prompt in prompts.corrupted_prompt)
    assert json.loads(Path("o/params.yaml").read_text())["circuits"]["own_tasks"]["sva"]["reply"] == "the"

    assert not read_table("o/metrics/circuits/competence.csv").solved.any()
    Path("spaced").mkdir()
    Path("spaced/sva.csv").write_text(re.sub(r",(is|are)\b", r'," \1"', Path("sva.csv").read_text()))
    shell.innerworks(
        "circuits",
        "model",
        "spaced/sva.csv",
        *options.replace("--out o", "--out v").split()[:-3],
        "--verbatim",
    )
    capsys.readouterr()
    shell.innerworks("compare", "o", "v", "--out", "both")
    compared = capsys.readouterr().out
    assert f"{circuits.faithfulness(model, pairs.evaluate, circuit).value:.3g}" in compared
    assert "own_tasks.sva.verbatim" in compared and "calc_lang" not in compared
    assert not Path("both/circuits.png").exists()


def run(out, names=("sva",), **options):
    tasks = dict.fromkeys(names, circuits.read_pairs(RELEASE / "run/own.csv"))
    return standalone.run_circuits("model", tasks, out, share=0.3, steps=1, device="cpu", **options)


METRIC = """
def scaled(x):
    return 2 * x

def score(logits, pairs):
    return scaled(logits[:, 0])
"""


def test_the_record_and_compare_name_an_own_metric_and_a_hash_of_its_code(shell, caplog, monkeypatch):
    monkeypatch.setattr(standalone, "redraw", lambda out: out)
    monkeypatch.setattr("sys.path", [*sys.path])
    shutil.copy(RELEASE / "run/own.csv", ".")
    for out, text in {"a": METRIC, "b": f"# The same.\n{METRIC}", "c": METRIC.replace("2 *", "3 *")}.items():
        Path("f.py").write_text(text)
        shell.innerworks(
            "circuits", *f"model own.csv --out {out} --edges 9 --steps 1 --metric f.py:score".split()
        )
    recorded = read_json("a/metrics/circuits/record.json", "run-record")
    said = {"model": "model", "circuits.metric": "f.py:score", "circuits.edges": 9}
    assert said.items() <= recorded["params"].items()
    assert recorded["checkout"]["version"] == innerworks.__version__
    assert differing_params(load_runs(["a", "b"])).empty
    assert differing_params(load_runs(["a", "c"])).param.tolist() == ["circuits.metric_hash"]
    assert "was changed" not in caplog.text

    Path("b/params.yaml").write_text('{"model": "other"}')
    assert differing_params(load_runs(["a", "b"])).empty and "changed after the run (model)" in caplog.text


def test_an_own_metric_of_an_earlier_release_is_named_without_a_warning(caplog):
    shutil.copytree(RELEASE.with_name("14d5139") / "run/standalone", "old")
    params = Path("old/params.yaml")
    params.write_text(params.read_text().replace('"metric": "auto"', '"metric": "score()"'))
    (old,) = load_runs(["old"])
    assert old.params["circuits.metric"] == "score()" and not caplog.text
    assert old.records["circuits"].notes == ("The code of the metric score() was not recorded.",)


@pytest.mark.parametrize("names", [("1.10", "1.1", "007"), ("true", "False")])
def test_names_that_look_like_numbers_stay_as_they_are_on_the_page_and_in_a_comparison(names, shell, capsys):
    page = run("o", names, controls={"exact_edges": 2}).read_text(encoding="utf-8")
    first_cells = re.findall(r"<tr>\s*<td[^>]*>([^<]*)</td>", page)
    assert {cell.removesuffix(" ‡") for cell in first_cells} == set(names)
    assert all(Path(f"o/plots/circuits/circuit_{name}.svg").exists() for name in names)
    shell.innerworks("compare", "o", "--out", "c")
    assert set(names) <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize("file", ["call.json", "params.yaml"])
def test_after_a_full_disk_the_same_call_goes_on(file, monkeypatch):
    write_text = Path.write_text

    def write_until_full(path, *arguments, **options):
        if file in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_text(path, *arguments, **options)

    monkeypatch.setattr(standalone, "redraw", lambda out: out)
    with monkeypatch.context() as full, pytest.raises(InputError, match=f"{file}: No space left"):
        full.setattr(Path, "write_text", write_until_full)
        run("o")
    Path("o/unfinished/.call.json.1.partial").touch()  # as a kill leaves it
    run("o")
    assert load_runs(["o"]) and not [*Path("o").glob(".*"), *Path("o").glob("unfinished")]


def test_a_second_call_is_told_of_the_first_and_then_of_its_results():
    with claimed(Path("o"), "first"):
        with pytest.raises(InputError, match="Another call is at work in o"):
            run("o")
        Path("o/result").touch()
    with pytest.raises(InputError, match="nothing is overwritten"), claimed(Path("o"), "first"):
        pass
    assert [path.name for path in Path("o").iterdir()] == ["result"]


@pytest.mark.filterwarnings("ignore::innerworks.core.errors.InputWarning")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"share": 0}, "share above 0"),
        ({"share": float("nan")}, "share above 0"),
        ({"share": 0.001}, "a circuit of no edges"),
        ({"reply": "It is"}, "needs `chat`"),
        ({"share": 0.3}, r"(?s)row 10: the same answer.*row 11: .*--skip-unusable"),
    ],
)
def test_what_is_refused_leaves_nothing_behind(options, message):
    tasks = {"sva": circuits.read_pairs("sva.csv", skip_unusable=True)}
    with pytest.raises(InputError, match=message):
        standalone.run_circuits(Path("model"), tasks, "o", device="cpu", **options)
    assert not Path("o").exists()


@pytest.mark.parametrize(
    ("groups", "message"),
    [("xx", "no group test"), ("xyy", "no group test"), ("xxyz", "x and y, are compared")],
)
def test_groups_that_will_not_be_tested_are_mentioned_first(groups, message):
    groups = dict(zip("abcd", groups, strict=False))
    with pytest.warns(UserWarning, match=message), pytest.raises(InputError, match="too few"):
        standalone.run_circuits("model", dict.fromkeys(groups, ()), "o", groups=groups)


@pytest.mark.filterwarnings("ignore::innerworks.core.errors.InputWarning")
def test_the_stage_skips_and_wraps_as_the_params_say():
    params = load_params(RELEASE / "params.yaml")
    own = {"sva": OwnTask(file="sva.csv", group="x", skip_unusable=True, chat=True, reply=" the")}
    params = params.model_copy(update={"circuits": params.circuits.model_copy(update={"own_tasks": own})})
    standalone.PinnedModel.resolve("model", None, "auto", "cpu").save("models/language_model.json")
    read_pairs.main(Run(params, ["sva"], Path("scratch")))
    pairs = PairSet.load("data/circuits/pairs/own/sva.json")
    assert pairs.source["dropped"] == DROPPED
    assert all(pair.corrupted.endswith(" John said the") for pair in pairs.find + pairs.evaluate)
    with pytest.raises(ValueError, match="no effect without"):
        OwnTask(file="sva.csv", group="x", reply="the")
