"""The lesion matrix on Han et al.'s tasks, with made-up tasks and matrices in their layout."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks import modularity
from innerworks import circuits
from innerworks.core.files import read_table

TASKS = ["Lan/a", "Lan/b", "Lan/c", "MD/x", "MD/y"]


def planted():
    """A lesion costs its own task 0.9, the others of its domain 0.4, and the other domain 0.1."""
    domain = np.array([task[0] for task in TASKS])
    return pd.DataFrame(np.where(domain[:, None] == domain, 0.4, 0.1) + 0.5 * np.eye(5), TASKS, TASKS)


def test_the_contrast_of_a_planted_matrix_whatever_the_order_of_its_columns():
    expected = {"tasks": 5, "own": 0.9, "within": 0.4, "across": 0.1, "ratio": 4, "p_Lan": 0.1, "p_MD": 0.1}
    assert modularity.contrast(planted().iloc[:, ::-1]) == pytest.approx(expected)


def test_worked_examples_show_both_sides_and_are_not_among_the_pairs():
    pairs = [circuits.Pair(f"{n} + 1", f"{n} + 2", f"{n + 1}", f"{n + 2}") for n in (1, 3, 5)]
    (pair,) = modularity.with_examples(pairs)
    assert pair.clean == "3 + 1\nAnswer: 4\n\n5 + 2\nAnswer: 7\n\n1 + 1\nAnswer:"
    assert pair.corrupted.endswith("7\n\n1 + 2\nAnswer:") and pair.correct == ("2",)


def right_pairs(model):
    """Pairs whose two answers are the random model's own preferences, so that it gets them right."""
    nouns = ["keys", "key", "dog", "dogs", "students", "student"]
    answers = [(" are", " is"), (" she", " he"), (" four", " five")]
    candidates = [
        circuits.Pair(f"So the {a} {tail}", f"So the {b} {tail}", *both[::step])
        for a in nouns
        for b in nouns
        for tail in ("said", "near", "on", "think")
        for both in answers
        for step in (1, -1)
        if a != b
    ]
    clean, corrupted, _ = circuits.lesion(model, candidates, []).correct
    return [pair for pair, right in zip(candidates, clean & ~corrupted, strict=True) if right]


def test_a_whole_run_uses_the_tasks_that_the_model_can_do(random_hf, words, tmp_path, monkeypatch):
    model = circuits.load_model(random_hf("llama"), words)
    right = right_pairs(model)[:40]
    for domain in modularity.DOMAINS:
        names = [task.split("/")[1] for task in TASKS if task.startswith(domain)]
        for folder in ("config", f"data/{domain}", "results"):
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / f"config/{domain}.json").write_text(json.dumps({n: {"path": f"{n}.json"} for n in names}))
        for name in names:
            order = slice(None, None, -1 if name == "c" else 1)  # the model gets all of Lan/c wrong
            rows = [
                {"clean_problem": p.clean, "corrupted_problem": p.corrupted}
                | dict(
                    zip(("clean_correct", "clean_incorrect"), (*p.correct, *p.incorrect)[order], strict=True)
                )
                for p in right
            ]
            (tmp_path / f"data/{domain}/{name}.json").write_text(json.dumps(rows))
    planted().to_csv(tmp_path / "results/theirs.csv")
    monkeypatch.setattr(circuits, "load_model", lambda *_, **__: model)
    monkeypatch.setattr(modularity, "gettempdir", lambda: tmp_path)
    monkeypatch.setattr(modularity, "SHARE", 0.2)
    monkeypatch.setattr(modularity, "with_examples", list)  # they would change the random model's answers

    modularity.main("toy", tmp_path, tmp_path / "out")

    competence = read_table(tmp_path / "out/competence.csv")
    assert list(competence.task[~competence.used]) == ["Lan/c"]
    assert len(read_table(tmp_path / "out/lesions.csv")) == 4 * 5  # each task's neurons, and random ones
    ratios = read_table(tmp_path / "out/ratios.csv").set_index(["model", "measure", "among"])
    assert list(ratios.loc["theirs"].tasks) == [4, 5] and list(ratios.loc["theirs"].ratio) == [4, 4]
    # The four tasks have the same pairs, so no domain can stand apart.
    assert ratios.ratio["toy", "lost", "our tasks"] == pytest.approx(1)
