"""The verdicts, on made-up tables whose right answer is known."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from innerworks.analysis.compgen.published import COMPGEN_TABLE_2
from innerworks.analysis.compgen.verdicts import estimate
from innerworks.compgen import judge_claims
from innerworks.core.files import read_table, write_table
from innerworks.project.comparison import write_comparison
from innerworks.project.runs import RunSummary
from innerworks.report.compgen import article, summaries
from innerworks.report.compgen.verdicts import verdict as in_words

CONCEPTS = [
    f"{kind}.{variant}"
    for kind in ("constituency", "dependency")
    for variant in ("all", "iobj-mod", "subj-mod", "dobj-mod")
]


def twin_tables(seeds=3, *, base=16, planted=12, negative=100, sham=20, mask=95.0, whole=47.0):
    """Each model's mask goes from 0 to 90 at the step given."""
    curves, proofs = [], []
    for seed, pattern in product(range(seeds), ("pp_iobj", "pp_subj")):
        start = {"task": "mt", "seed": seed, "sentences": 3000, "rule": "right"}
        learned = {"base": base, "planted": planted, "negative": negative, "sham": sham}
        for (model, at), step in product(learned.items(), (0, 8, 16, 32, 64, 128)):
            row = start | {
                "pattern": pattern,
                "model": model,
                "step": step,
                "method": "mean",
                "group": "missed",
            }
            curves.append(row | {"exact_match": 90.0 * (step >= at)})
            for other in (
                {"method": "rounded"},
                {"group": "all"},
                {"rule": "shifted"},
            ):  # no verdict reads these
                curves.append(row | other | {"exact_match": 100.0 * (model == "negative")})
        scores = {("base", "none"): 47, ("planted", "none"): whole, ("planted", "planted"): mask}
        for (model, used), score in (scores | {("planted", "other"): 45}).items():
            proofs.append(
                start | {"model": model, "mask": used, "split": f"{pattern}.validation", "exact_match": score}
            )
        own = {"model": "negative", "mask": "none", "split": "validation with a PP"}
        proofs += [start | own | {"rule": "backwards", "exact_match": 99}, start | own | {"exact_match": 0}]
    return pd.DataFrame(curves), pd.DataFrame(proofs)


def tables(
    seeds=3, *, wrong=0.0, random=0.9, placebo=0.8, left=25.0, early_test=99.0, checkpoints=(0.2, 0.4, 1.0)
):
    """A translation run like the paper's: its Table 2, and what its text says of its figures."""
    accuracy, scrubbing = [], []
    for seed in range(seeds):
        for at in checkpoints:
            start = {"task": "mt", "seed": seed, "progress": at, "sentences": 3000}
            for (task, pattern, split), (mean, _) in COMPGEN_TABLE_2.items():
                value = mean - 20 if at < 1 and pattern and split != "test" else mean
                value = early_test if at < 1 and split == "test" else value
                row = {
                    "model": "subnetwork" if pattern else "base",
                    "pattern": pattern or None,
                    "split": split,
                }
                accuracy += [start | row | {"exact_match": value}] * (task == "mt")
            for pattern in ("pp_iobj", "pp_subj"):
                row, whole = start | {"pattern": pattern}, COMPGEN_TABLE_2["mt", pattern, f"{pattern}.gen"][0]
                accuracy += [
                    row | {"model": "wrong_rule", "split": f"{pattern}.wrong", "exact_match": wrong},
                    row | {"model": "random_layers", "split": f"{pattern}.gen", "exact_match": 0.0},
                ]
                row |= {"model": "subnetwork", "method": "leace"}
                scrubbing.append(row | {"concept": "none", "gen": whole})
                for concept in CONCEPTS:
                    kept = {"iobj-mod": left, "dobj-mod": whole + 8}.get(concept.partition(".")[2], 1.0)
                    scrubbing += [
                        row | {"concept": concept, "gen": kept + seed / 2},
                        row | {"concept": concept, "method": "random_whitened", "gen": random * whole},
                        row | {"concept": concept, "method": "placebo_word", "gen": placebo * whole},
                        row | {"concept": concept, "method": "placebo_position", "gen": 0.8 * whole},
                        row | {"concept": concept, "method": "balanced", "gen": 5.0},
                    ]
    return pd.DataFrame(accuracy), pd.DataFrame(scrubbing), *twin_tables(seeds)


def not_holding(*args, **changes):
    judged = judge_claims(*(args or tables(**changes)))
    return dict(judged.query("verdict != 'holds'")[["claim", "verdict"]].to_numpy())


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_run_like_the_papers_upholds_every_claim_with_the_published_measures(seeds):
    judged = judge_claims(*tables(seeds))
    assert set(judged["verdict"]) == {"holds"} and set(judged["reason"]) == {""}
    assert len(judged) == 24 and set(judged["claim"].str[0]) == set("12345678")
    from_table_2 = judged[judged["claim"].isin(["1", "2b", "2c"])]
    assert list(from_table_2["ours"]) == pytest.approx(list(from_table_2["published"].astype(float)))


def test_no_remainder_fails_where_random_erasure_is_harmless():
    assert not_holding(left=0.0) == {"4": "fails", "5a": "does not apply", "5b": "does not apply"}


@pytest.mark.parametrize("left", [0.0, 25.0])
def test_blunt_erasure_leaves_every_claim_about_erasure_untold_whichever_way_it_points(left):
    expected = dict.fromkeys(["3a", "3b", "4", "6a", "6b", "6c", "6d"], "cannot be told")
    expected |= dict.fromkeys(["5a", "5b"], "cannot be told" if left else "does not apply")
    assert not_holding(left=left, random=0.3) == expected | {"8b": "cannot be told"}
    assert not_holding(left=left, placebo=0.02) == expected | {"8a": "fails"}


@pytest.mark.parametrize(
    ("known", "verdict"),
    [
        ({"base": 12}, "holds"),  # the planted twin itself
        ({"base": 100, "sham": 100}, "fails"),  # the negative twin itself
        ({"base": 64, "sham": 64, "planted": 32}, "cannot be told"),  # midway
        ({"negative": 12}, "cannot be told"),
        ({"mask": 60.0}, "cannot be told"),
        ({"whole": 90.0}, "cannot be told"),
        ({"sham": 8}, "cannot be told"),
    ],
)
def test_a_model_holds_a_subnetwork_if_it_learns_like_its_planted_twin_and_both_twins_are_proven(
    known, verdict
):
    judged = judge_claims(*tables(wrong=80.0)[:2], *twin_tables(**known)).query("claim == '2a'")
    assert set(judged["verdict"]) == {verdict}
    words = in_words(judged.iloc[0])
    assert words.outcome == verdict and " - " not in words.reason


def test_a_claim_whose_premise_fails_gives_only_that_reason():
    row = judge_claims(*tables(left=0.0, placebo=0.02)).query("claim == '5b'").iloc[0]
    assert row["reason"] == "left early is below 10"
    assert in_words(row).reason.endswith("So there is no remainder to follow.")


def test_a_rise_while_the_task_is_still_being_learned_is_not_the_papers():
    assert not_holding(early_test=60.0) == {"7a": "cannot be told", "7b": "cannot be told"}


def test_a_measure_near_its_bound_is_untold():
    assert not_holding(left=9.8)["4"] == "cannot be told"


def test_what_was_not_measured_is_untold_and_named():
    accuracy, scrubbing, *twins = tables(checkpoints=(0.2, 1.0))
    assert not_holding(accuracy, scrubbing, *twins).keys() == {"5a", "5b", "7a", "7b"}
    judged = judge_claims(accuracy, scrubbing.iloc[:0]).set_index("claim")
    assert set(judged.query("verdict == 'holds'").index) == {"1", "2b", "2c"}
    assert judged.loc["2a", "reason"].str.endswith("midpoint of the twins was not measured").all()


def test_the_paper_claims_nothing_of_other_patterns():
    accuracy, scrubbing, *_ = tables()
    assert judge_claims(accuracy.replace({"pp_iobj": "mine", "pp_subj": "yours"}), scrubbing).empty


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 100), min_size=2, max_size=6, unique=True))
def test_with_endless_sentences_the_interval_is_students(values):
    found = estimate([(1, pd.DataFrame({"percent": values, "sentences": 10**14}))])
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.9)
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-3)


@pytest.mark.parametrize(("seeds", "spread"), [(1, 0.0), (3, 0.0), (3, 3.0)])
def test_a_measure_at_its_bound_is_called_above_it_in_about_5_percent_of_runs_at_most(seeds, spread):
    random, called = np.random.default_rng(0), 0
    for _ in range(400):
        percent = random.binomial(400, 0.1) / 4 + random.normal(0, spread, seeds)  # the sentences are shared
        called += estimate([(1, pd.DataFrame({"percent": percent.clip(0), "sentences": 400}))]).low > 10
    assert 0 < called <= 28


def test_runs_are_compared_by_verdict_and_by_width(tmp_path):
    def summary(label, width, **changes):
        accuracy, scrubbing, *_ = tables(**changes)
        write_table(file := tmp_path / "claims.csv", judge_claims(accuracy, scrubbing))
        judged = read_table(file, text=summaries.TEXT_COLUMNS)
        assert len(summaries.verdicts(judged)) == len(judged)
        assert list(summaries.claims_overview(judged).iloc[0])[1:] == [
            "PP-IOBJ",
            "holds (52.9" + " ± 0.0" * (width > 96) + ")",
            "52.9",
        ]
        return RunSummary(
            label,
            {"compgen": {}},
            {"compgen.architecture.width": width},
            claims={"compgen": judged},
            scrubbing=scrubbing,
        )

    runs = [
        summary("wide", 256),
        summary("narrow", 96, seeds=1, left=0.0),
        RunSummary("old", {"compgen": {}}, {}),
    ]
    text = write_comparison(runs, tmp_path)
    (line,) = (line for line in text.splitlines() if line.startswith("4."))
    assert line.split()[-9:] == ["10", "to", "40", "holds", "(25.5", "±", "0.5)", "fails", "(0.0)"]
    assert "old was made before" in text
    rows = read_table(tmp_path / "compgen_width.csv").query("concept == 'constituency.iobj-mod'")
    means = rows.groupby(["method", "width"])["gen"].mean()
    assert means["leace"].to_dict() == {96: 0, 256: 25.5} and set(means["none"].round(6)) == {91.4}
    assert (tmp_path / "compgen_width.png").exists()


def test_the_interval_of_a_curve_covers_its_mean_even_if_the_same_sentences_are_always_the_hard_ones():
    random, truth, covered = np.random.default_rng(0), np.array([0.02, 0.3, 0.6, 0.97]), 0
    for _ in range(200):
        percent = 100 * (random.random((150, 1)) < truth).mean(0)
        rows = pd.DataFrame({"percent": percent, "step": range(4), "sentences": 150}, index=[0] * 4)
        found = estimate([(1, rows)])
        covered += found.low < 100 * truth.mean() < found.high
    assert 180 <= covered < 200 and found.seeds == 1


@pytest.mark.parametrize(("base", "said"), [(12, "built to hold the rule"), (100, "never saw the rule")])
def test_the_page_says_which_twin_the_model_is_like(base, said):
    judged = judge_claims(*tables()[:2], *twin_tables(base=base, sham=base)).query("claim == '2a'")
    sentence = article._nearer_twin({"claims": judged})
    cases = "a phrase on the indirect object in translation and a phrase on the subject in translation"
    assert sentence.startswith(f"For {cases}, ") and sentence.endswith(f"{said}.")
