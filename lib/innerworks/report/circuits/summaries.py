"""Tables for reading, on the page and in the terminal: each task's numbers, Table 2 and the verdicts."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from innerworks.circuits.study.params import PAPER_TASKS
from innerworks.circuits.tasks.catalogue import TASKS
from innerworks.report.circuits.results import BUILT_IN_SOURCES, Results
from innerworks.report.circuits.sweeps import LESIONS, at_main_size, task_grid
from innerworks.report.circuits.verdicts import measure_in_words
from innerworks.report.prose import capital, counted, joined, p_value

ANSWER_LENGTH = 24
_SCORED = ("prompt", "correct", "incorrect", "top")
PAPER_GROUPS = ("calculation", "language")
"""The paper's groups, in the order in which it compares them."""
_COLUMNS = [f"{m}.{key}" for m in ("faithfulness", "iou") for key in ("calc_lang", "calc_calc", "p")]
TABLE_2 = pd.DataFrame(
    [
        ("Llama-3.1-8B", 0.407, 0.706, 3.03e-3, 0.223, 0.299, 2.55e-3),
        ("Qwen3-1.7B", 0.356, 0.673, 1.34e-3, 0.244, 0.288, 2.85e-2),
        ("Qwen3-4B", 0.369, 0.769, 3.98e-4, 0.225, 0.268, 1.06e-2),
        ("Qwen3-8B", 0.379, 0.716, 3.48e-4, 0.236, 0.283, 1.43e-2),
    ],
    columns=["model", *_COLUMNS],
)
"""Table 2 of Kisako, Kuribayashi and Sasano's Japanese paper: mean overlap of task pairs, and the U test.

It is no reference for the tasks of their English version, which `english.py` sets beside its own matrices.
"""
_FAMILIES = {
    "1": "Claims 1 to 8 are those of the paper's Japanese version, on those of its ten tasks that the model "
    "solves. 9 and 10 ask whether it is calculation or numbers that set circuits apart. A difference between "
    "groups fails only if half of the smallest published one is ruled out.",
    "11a": "Claims 11 to 13 are our questions on neurons. There, an effect fails if 0.1 is ruled out.",
    "E1": "Claims E1 to E3b are those of the paper's English version. Beside each is what our rule says of "
    "its five published matrices.",
}
"""What the page says of each family of claims, by the number of its first."""
_RULE = (
    "Intervals are 90%. A claim holds if p for it is at most 0.05, and else fails if p against it is. "
    "Unless a claim is primary, its p is corrected for the number of claims in its family, and its interval "
    "is not. So an interval can exclude 0 while the claim cannot be told."
)


def _number(value: float) -> str:
    return "n/a" if pd.isna(value) else f"{value:z.2f}"


def legible(preview: pd.DataFrame, prompt_length: int, answer_length: int = ANSWER_LENGTH) -> pd.DataFrame:
    """Put a preview's texts in quotes that show spaces and line ends, and cut long ones short."""

    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)

    def end(text: str) -> str:
        return "..." * (len(text) > prompt_length) + quoted(text[-prompt_length:])

    def start(text: str) -> str:
        return quoted(text[:answer_length]) + "..." * (len(text) > answer_length)

    texts = {name: preview[name].fillna("").map(end if name == "prompt" else start) for name in _SCORED}
    shown = preview.assign(**texts, probability=preview.probability.map("{:.2g}".format))
    return shown[["prompt", "correct", "incorrect", "probability", "top"]]


def examples(results: Results) -> pd.DataFrame:
    """List a few of each task's pairs, as they were scored."""
    table = results.examples
    prompts = {"prompt": "clean prompt", "corrupted_prompt": "corrupted prompt"}
    answers = legible(table, prompt_length=0, answer_length=200)
    return pd.DataFrame(
        {
            "task": table.task + table.negligible.map({True: " ‡", False: ""}),
            **{title: table[column] for column, title in prompts.items() if column in table},
            "correct": answers.correct,
            "incorrect": answers.incorrect,
            "probability": table.probability.map(p_value),
            "own next token": answers.top,
        }
    )


def negligible_note(results: Results) -> str:
    """Warn of the tasks whose correct answers the model hardly considers. It is empty if there are none."""
    tasks = results["examples"].query("negligible").task.unique() if "examples" in results else ()
    if not len(tasks):
        return ""
    return (
        f"‡ The correct answers of {', '.join(tasks)} have almost no probability, so the wrong tokens may "
        "have been scored. Compare them with the model's own next token."
    )


def main_numbers(results: Results) -> pd.DataFrame:
    """List for each task whether the model solves it, and how much of that its own circuit keeps."""
    table = results["competence"].merge(results["baselines"], on="task")
    numbers = {
        "task": table.task,
        "held-out pairs": table.pairs,
        "solved": table.solved.map({True: "yes", False: "no"}),
        "accuracy": table.accuracy.map(_number),
        **({"top 1": table.top_1.map(_number)} if "top_1" in table else {}),
        "edges": table.circuit_edges,
        "faithfulness": table.own.map(_number),
        "95% interval": table.own_low.map(_number) + " to " + table.own_high.map(_number),
        "random circuit": table.random.map(_number),
        "split-half IoU": table.split_half_iou.map(_number),
    }
    if "examples" in results:
        scored = results["examples"].groupby("task").first().loc[table.task].reset_index()
        numbers["task"] = table.task + scored.negligible.map({True: " ‡", False: ""})
        numbers |= {"metric": scored.metric, "probability": scored.mean_probability.map(p_value)}
    return pd.DataFrame(numbers).drop(columns=["random circuit"] * bool(table.random.isna().all()))


def published_applies(results: Results) -> bool:
    """Whether this run makes the comparison that Table 2 of the Japanese version reports."""
    sources = results["sources"].groupby("task").source.first()
    groups = results.competence.group
    groups = groups[groups.index.isin(PAPER_TASKS)] if "clusters_paper" in results else groups
    return is_the_papers_comparison(results.groups, groups.to_dict(), sources.to_dict())


def _group_tests(results: Results) -> pd.DataFrame:
    tests = results["tests"].query(f"variant == {results.scorer!r} and grouping == 'group'")
    return tests[tests.measure.isin(["faithfulness", "iou"])]


def group_test(results: Results, *, published: bool = False) -> pd.DataFrame:
    """Make this run's Table 2: over all tasks, and over the solved ones where those give a test too."""
    tests = _group_tests(results).query("n_within > 0 and n_between > 0")
    runs = tests.tasks.replace("paper", "the paper's ten").map("This run, {} tasks".format)
    parts = [tests.assign(run=runs).sort_values("run")]
    for measure in ("faithfulness", "iou") if published else ():
        theirs = {"within": f"{measure}.calc_calc", "between": f"{measure}.calc_lang", "p": f"{measure}.p"}
        rows = {"run": TABLE_2.model + " (published)", "measure": measure}
        parts.append(pd.DataFrame(rows | {ours: TABLE_2[column] for ours, column in theirs.items()}))
    table = pd.concat(parts, ignore_index=True).sort_values("measure", kind="stable")
    return pd.DataFrame(
        {
            "Measure": table.measure.map({"faithfulness": "Faithfulness", "iou": "IoU"}),
            "Run": table.run,
            "Within": table.within.map("{:z.3f}".format, na_action="ignore"),
            "Between": table["between"].map("{:z.3f}".format, na_action="ignore"),
            "U test p": table.p.map(p_value),
            "Exact p": table.p_exact.map(p_value),
        }
    )


def group_test_caption(results: Results, *, published: bool) -> str:
    """Explain the columns of `group_test`, and why its numbers differ from others on the page."""
    first, second = results.groups or PAPER_GROUPS
    by = results["faithfulness"].normalised_by.iloc[0]
    return joined(
        f"“Within” is the mean overlap among {first} tasks, and “between” theirs with {second} tasks.",
        f"Each {by} of faithfulness is first divided by its diagonal." * (by != "none"),
        "The U test is the Japanese paper's, and takes cells for independent though they share tasks. The "
        "exact test relabels whole tasks, and is the one to trust.",
        "A claim's effect is not the difference of these means. It is the amount by which the cells within "
        "would have to fall for the exact p to be one half." * ("claims" in results),
        "The paper divides by rows, and has no exact test." * published,
        f"Its scorer is EAP-IG, and this run's is {results.scorer}."
        * (published and results.scorer != "eap-ig"),
    )


def as_text(results: Results) -> str:
    """Set out the main numbers, matrices and group test as `innerworks circuits` prints them at its end."""
    parts = [main_numbers(results).to_string(index=False)]
    if note := negligible_note(results):
        parts.append(note)
    if not results.competence.solved.all():
        parts.append(
            "The circuit of an unsolved task means little. To count as solved, a task needs enough held-out "
            "pairs to put its accuracy clearly above one half, a gap between clean and corrupted prompts, "
            "and answers of more than negligible probability."
        )
    if len(results.tasks) > 1:
        shown = {
            "iou": "IoU of the circuits",
            "faithfulness": "Faithfulness of each row's circuit on each column's task",
        }
        for name, title in shown.items():
            values = results[name][name].to_numpy(float).reshape(len(results.tasks), -1)
            matrix = pd.DataFrame(values, results.tasks, results.tasks).map(_number)
            parts.append(f"{title}\n{matrix.to_string()}")
    if results.has_rows("lesions"):
        cells = at_main_size(results["lesions"])
        rows = [*results.tasks, LESIONS.random]
        lost = pd.DataFrame(task_grid(cells, "lesion", "lost", rows, results.tasks), rows, results.tasks)
        neurons = counted(int(cells.neurons.max()), "neuron")
        title = f"Share of each column's task that is lost without each row's {neurons}"
        parts.append(f"{title}\n{lost.map(_number).to_string()}")
    if results.has_test and results.groups:
        tests = _group_tests(results).query("tasks == 'all'")
        tests = tests.set_index("measure").loc[["faithfulness", "iou"], ["within", "between", "p", "p_exact"]]
        text = tests.rename_axis(None).to_string(na_rep="n/a", float_format="{:.3g}".format)
        title = "Overlap within {}, and between it and {} (faithfulness over its diagonal)"
        parts.append(f"{title.format(*results.groups)}\n{text}")
    return "\n\n".join(parts)


def is_the_papers_comparison(
    compared: tuple[str, str] | None, groups: Mapping[str, str], sources: Mapping[str, str]
) -> bool:
    """Whether the two compared groups hold the paper's ten tasks, built in, and no other.

    Args:
        groups: Each task's group.
        sources: Where each task's pairs came from. A user's file may bear a built-in task's name.
    """
    members = {task: group for task, group in groups.items() if group in PAPER_GROUPS}
    built_in = all(sources.get(task) in BUILT_IN_SOURCES for task in PAPER_TASKS)
    return compared == PAPER_GROUPS and built_in and members == {t: TASKS[t].group for t in PAPER_TASKS}


def _title(row: Mapping[Any, Any]) -> str:
    return f"{row['claim']}. {row['text']}" + " (primary)" * row["primary"]


def claims_caption(results: Results) -> str:
    """Say by what rule the claims are judged."""
    numbers = set(results["claims"].claim)
    scorer = f"The scorer is {results.scorer}, not the paper's." * (results.scorer != "eap-ig")
    return joined(scorer, *(text for first, text in _FAMILIES.items() if first in numbers), _RULE)


def claims(results: Results) -> pd.DataFrame:
    """List the claims, each with this run's measure and verdict."""
    return pd.DataFrame(
        {
            "Claim": _title(row),
            "Verdict": row["verdict"],
            "Measure": capital(measure_in_words(row["measure"])).removesuffix(","),
            "This run": "" if pd.isna(row["ours"]) else f"{row['ours']:z.3f}",
            "90% interval": "" if pd.isna(row["low"]) else f"{row['low']:z.3f} to {row['high']:z.3f}",
            "One-sided p for": p_value(row["p_for"]),
            "And against": p_value(row["p_against"]),
            "Published": row["published"],
        }
        for row in results["claims"].to_dict("records")
    )


def verdicts_by_run(runs: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Set several runs' tables of claims side by side: a column per run, with each verdict and measure."""
    rows: dict[str, dict[str, str]] = {}
    for label, judged in runs.items():
        for row in judged.to_dict("records"):
            measure = "" if pd.isna(row["ours"]) else f" ({row['ours']:z.3f})"
            rows.setdefault(row["claim"], {"claim": _title(row)})[label] = row["verdict"] + measure
    return pd.DataFrame(rows.values(), columns=["claim", *runs])
