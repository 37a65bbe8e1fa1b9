"""The sentences of the page, on made-up tables whose numbers are known, and on the kept runs."""

import re
from itertools import product
from pathlib import Path

import pandas as pd
import pytest

from innerworks.analysis.circuits.claims import CLAIMS
from innerworks.analysis.circuits.english_claims import ENGLISH_CLAIMS
from innerworks.analysis.circuits.neuron_claims import CLAIMS as NEURON_CLAIMS
from innerworks.core.files import read_table, write_json, write_table
from innerworks.report.article import Article
from innerworks.report.circuits import answers, article, sharing, verdicts
from innerworks.report.circuits.results import Results
from innerworks.report.compgen import article as compgen
from innerworks.report.compgen import build
from innerworks.report.compgen.verdicts import interval_in_words, verdict
from innerworks.report.tables import as_text

ROOT = Path(__file__).parents[2]
SHORTHAND = re.compile(r"\bnan\b|unerased|too near| - |\bgen\b|\biou\b|= 0\.000|\.\.| ,")


def run_of(folder, own, unsolved=(), **tables):
    """A user's tasks, in two groups by turns. Circuits have an IoU of 0.11, and restore 0.2 of others."""
    tasks = list(own)
    cells = pd.DataFrame(product(tasks, repeat=2), columns=["circuit", "task"])
    table = pd.DataFrame({"task": tasks, "group": [*"xyxy"][: len(tasks)]})
    if "lesions" in tables and "lost_low" not in (rows := tables["lesions"]):
        tables["lesions"] = rows.assign(lost_low=rows.lost - 0.1, lost_high=rows.lost + 0.1)
    tables |= {
        "competence": table.assign(solved=~table.task.isin(unsolved), top_1=0.9),
        "baselines": table.assign(own=list(own.values()), random=0.01, circuit_edges=1200, folds="by hash"),
        "iou": cells.assign(iou=[1 if a == b else 0.11 for a, b in cells.to_numpy()], chance=0.09),
        "faithfulness": cells.assign(faithfulness=[own[a] if a == b else 0.2 for a, b in cells.to_numpy()]),
    }
    for name, rows in tables.items():
        write_table(folder / f"{name}.csv", rows)
    write_json(folder / "model.json", "model-source", {"id": "owner/toy"})
    return article.article(Results(folder))


def section(written, title):
    return next(section for section in written.sections if section.title == title)


def test_own_tasks_open_with_their_numbers_and_a_weak_circuit_is_named(tmp_path):
    written = run_of(tmp_path, {"a": 0.33, "b": 0.9})
    solves, circuits, overlap = written.opening
    assert (solves, written.tally) == ("toy solves both tasks.", {})
    assert "1,200 edges" in circuits and "restores 33% to 90%" in circuits and "For 1 of them" in circuits
    assert "have 11% of their combined edges in common, where chance gives 9%" in overlap
    assert "restores only 33% of a." in section(written, article.CIRCUITS).remark
    assert "restores 20% of another task" in section(written, article.TRANSFER).answer


def test_an_unsolved_task_takes_no_part_unless_none_is_solved(tmp_path):
    own = {"a": 0.8, "b": 0.9, "c": -40.0}
    solves, circuits, _ = run_of(tmp_path, own, unsolved=["c"]).opening
    assert (
        solves == "toy solves 2 of the 3 tasks."
        and "the 2 solved tasks" in circuits
        and "80% to 90%" in circuits
    )
    solves, circuits, _ = run_of(tmp_path, own, unsolved=list(own)).opening
    assert "none of the 3 tasks, so what follows means little" in solves and "solved" not in circuits


def test_one_task_is_compared_with_nothing(tmp_path):
    written = run_of(tmp_path, {"a": 0.75})
    assert written.title == "What does toy use for a?" and len(written.opening) == 2
    assert not section(written, article.OVERLAP).answer and not section(written, article.CIRCUITS).remark
    written.save(tmp_path)
    assert Article.load(tmp_path).opening == written.opening


def claims(family, outcome):
    evidence = {"ours": 0.3, "low": 0.1, "high": 0.5, "tasks": 6, "reason": None}
    p = {"p_for": 0.0 if outcome == "holds" else 0.6, "p_against": 0.01 if outcome == "fails" else 0.4}
    return pd.DataFrame(
        {"claim": c.number, "text": c.text, "measure": c.measure, "published": c.published or "0.1 to 0.2"}
        | {"verdict": outcome, "primary": c.primary, **evidence, **p}
        for c in family
    )


@pytest.mark.parametrize(
    ("outcome", "said"),
    [
        ("holds", "Calculation and grammar need different neurons."),
        ("fails", "Calculation and grammar do not keep to separate neurons."),
        ("cannot be told", "This run cannot tell whether calculation and grammar need different neurons, or"),
    ],
)
def test_lesions_are_the_main_answer_and_every_verdict_has_its_reason(tmp_path, outcome, said):
    lost = {"aa": 0.5, "bb": 0.7, "cc": 0.6, "ac": 0.3, "ca": 0.3, "dd": 9.0}
    lesions = pd.DataFrame(
        {"lesion": a, "task": b, "share": share, "neurons": 1e5 * share}
        | {"lost": 1000 * share * lost.get(a + b, 0.01 if "random" in a else 0.06)}
        for a, b, share in product([*"abcd", "random neurons"], "abcd", (0.001, 0.01))
    )
    judged = claims([*CLAIMS, *ENGLISH_CLAIMS, *NEURON_CLAIMS], outcome)
    written = run_of(tmp_path, dict.fromkeys("abcd", 0.9), ["d"], lesions=lesions, claims=judged)
    assert written.opening[1].endswith(
        "loses 60% of its performance without its top 100 neurons, against 14% without another task's and 1% "
        "without random ones."
    )
    assert written.opening[2].startswith(said)
    assert "30% without those of another task in its group, 6% without" in written.sections[1].answer
    assert written.tally[outcome] == len(judged) and not section(written, article.FURTHER).verdicts
    for found in (one for part in written.sections for one in part.verdicts):
        assert " is 0.30 (90% interval 0.10 to 0.50)" in found.reason and found.reason.count(". ") >= 1
        assert not SHORTHAND.search(found.reason), found.reason


def lesions_of(lost):
    """Tasks a to d lose 0.9 to their own neurons, and nothing to others' unless `lost` says so."""
    return pd.DataFrame(
        {"lesion": a, "task": b, "share": 0.001, "neurons": 18, "lost": lost.get(a + b, 0.9 * (a == b))}
        for a, b in product([*"abcd", "random neurons"], "abcd")
    )


@pytest.mark.parametrize(
    ("lost", "start", "end"),
    [
        ({"ab": 0.9, "ba": 0.5, "cd": float("nan")}, "No two tasks lose", "neurons."),
        ({"ac": 0.9, "ca": 1.4}, "The tasks a and c lose", "neurons. No other two do."),
        (
            {"ab": 0.9, "ba": 0.9, "cd": 0.6, "dc": 0.6},
            "The tasks a and b",
            "So do c and d. No other two do.",
        ),
        ({"ab": 0.9, "ba": 0.9, "bc": 0.6, "cb": 0.6}, "The tasks a and b", "also true of 1 other couple."),
        ({a + b: 0.7 for a, b in product("abcd", repeat=2)}, "The tasks a, b, c and d lose", "neurons."),
    ],
)
def test_the_tasks_that_need_each_others_neurons_are_named(tmp_path, lost, start, end):
    written = run_of(tmp_path, dict.fromkeys("abcd", 0.9), lesions=lesions_of(lost))
    said = sharing.by_neurons(Results(tmp_path))
    assert said.startswith(start) and said.endswith(end) and written.opening[1].endswith(said)
    assert written.opening[2].endswith(
        "No two tasks keep over half of their performance with each other's circuits."
    )


def test_a_lesion_with_a_wide_or_endless_interval_comes_with_a_warning(tmp_path):
    lesions = lesions_of({}).assign(lost_low=0.8, lost_high=1.0)
    lesions["lost_low"] = lesions.task.map({"a": 0.8, "b": 0.2, "c": -float("inf"), "d": None})
    written = run_of(tmp_path, dict.fromkeys("abcd", 0.9), lesions=lesions)
    assert "what is lost of b, c or d." in section(written, article.LESIONS).remark


@pytest.mark.parametrize(
    ("measure", "shown"),
    [("left without role.all < 10", "0.0 to 100.0"), ("base test - gen > 10", "-0.6 to 100.0")],
)
def test_a_compgen_interval_keeps_to_possible_values(measure, shown):
    assert interval_in_words({"measure": measure, "low": -0.6, "high": 100.1}) == shown


def test_the_compgen_page_opens_with_what_a_mask_does_in_the_negative_twin():
    tables = build._read(ROOT / "results/compgen-twins/metrics/compgen")
    opening = " ".join(compgen.article(tables, {}, built_in=True).opening)
    assert "reaches 60% to 78% in a twin that never saw the rule, and 57% to 83% in the model" in opening
    assert "leaves most of the claims on its use of syntax open" in opening and "PP-" not in opening


def test_each_obstacle_to_a_circuits_verdict_gets_a_sentence():
    row = {"ours": None, "reason": "arithmetic is not solved; spell_out was not run"}
    assert verdicts.reason(row) == "The model does not solve arithmetic. The task spell_out was not run."


def test_a_compgen_control_that_is_too_near_its_bound_is_explained():
    row = {"claim": "2a", "text": "", "task": "mt", "pattern": "pp_iobj", "verdict": "cannot be told"}
    row |= {"measure": "subnetwork - base gen > 10", "published": "44.4", "ours": 60, "low": 50, "high": 70}
    row |= {"control": "base test > 90: 99.5; wrong rule < 10: 21.5"}
    row |= {"reason": "wrong rule is too near 10; untrained layers was not measured"}
    assert verdict(row).reason == (
        "The subnetwork's gain over the base model is 60.0 points (in the paper: 44.4), with a 90% interval "
        "of 50.0 to 70.0. The claim needs over 10. The score of a mask that is trained towards the wrong "
        "rule is 21.5, too uncertain to count as under 10. So a mask may teach a rule, and not find it. This "
        "run lacks a control: the score of a mask on untrained layers."
    )


@pytest.mark.parametrize(
    "tables",
    [*sorted(ROOT.glob("results/*/metrics/*/")), *sorted(ROOT.glob("tests/release/*/run/**/metrics/*/"))],
    ids=lambda path: f"{path.parents[1].name}-{path.name}",
)
def test_every_kept_run_is_put_into_words(tables):
    if tables.name == "circuits":
        written = article.article(Results(tables))
    else:
        written = compgen.article(build._read(tables), {}, built_in=True)
    judged = read_table(tables / "claims.csv") if (tables / "claims.csv").exists() else []
    assert written.opening and sum(written.tally.values()) == len(judged)
    for part in written.sections:
        for text in (*written.opening, part.answer, part.remark, *(found.reason for found in part.verdicts)):
            assert not SHORTHAND.search(text), text


def test_a_column_has_one_number_of_decimals():
    columns = {
        "a": [0.5, 0.123456, None],
        "b": [99.96, 3.0, 0.0],
        "c": [2.0, 1500.0, None],
        "d": [4e-6, 0, 0],
    }
    assert as_text(pd.DataFrame(columns)).fillna("").to_dict("list") == {
        "a": ["0.500", "0.123", ""],
        "b": ["99.96", "3.00", "0.00"],
        "c": ["2", "1,500", ""],
        "d": ["4.0e-06", "0.0e+00", "0.0e+00"],
    }


@pytest.mark.parametrize(
    ("run", "warned"), [("smollm2-1.7b-english", True), ("smollm2-1.7b-extended", False)]
)
def test_a_faithfulness_far_above_one_comes_with_a_warning(run, warned):
    said = answers.circuits(Results(ROOT / "results" / run / "metrics/circuits"))
    assert ("take care" in said) == said.endswith("every finding that involves math.") == warned


@pytest.mark.parametrize(
    ("source", "lost", "warned"), [("generated", 0.9, True), ("generated", 0.1, False), ("file", 0.9, False)]
)
def test_neurons_that_all_tasks_with_numbers_need_are_not_passed_off_as_calculation(
    tmp_path, source, lost, warned
):
    groups = {"arithmetic": "calculation", "spell_out": "language", "agreement": "language"}
    lesions = pd.DataFrame(
        {
            "lesion": a,
            "task": b,
            "share": 0.001,
            "neurons": 80,
            "lost": 1 if a == b else lost * (a == "spell_out"),
        }
        for a, b in product(groups, repeat=2)
    )
    run_of(tmp_path, dict.fromkeys(groups, 0.9), lesions=lesions)
    tasks = pd.DataFrame({"task": list(groups), "group": list(groups.values())})
    write_table(tmp_path / "competence.csv", tasks.assign(solved=True, top_1=0.9))
    write_table(tmp_path / "sources.csv", tasks.assign(source=source))
    assert ("also loses 90% without" in answers.numbers_alone(Results(tmp_path))) == warned
