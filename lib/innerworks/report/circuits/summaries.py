"""Tables for reading, on the page and in the terminal."""

import json

import pandas as pd

from innerworks.circuits.study.params import PAPER_TASKS
from innerworks.report.circuits.published import TABLE_2, is_the_papers_comparison
from innerworks.report.circuits.results import SCORED_TEXT, Results

_ANSWER_LENGTH = 24


def _number(value: float) -> str:
    return "n/a" if pd.isna(value) else f"{value:z.2f}"


def legible(preview: pd.DataFrame, prompt_length: int) -> pd.DataFrame:
    """A preview's columns in quotes that show spaces and line ends, with long texts cut short."""

    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=False)

    def end(text: str) -> str:
        return "..." * (len(text) > prompt_length) + quoted(text[-prompt_length:])

    def start(text: str) -> str:
        return quoted(text[:_ANSWER_LENGTH]) + "..." * (len(text) > _ANSWER_LENGTH)

    texts = {name: preview[name].fillna("").map(end if name == "prompt" else start) for name in SCORED_TEXT}
    shown = preview.assign(**texts, probability=preview.probability.map("{:.2g}".format))
    return shown[["prompt", "correct", "incorrect", "probability", "top"]]


def examples(results: Results) -> pd.DataFrame:
    """A few of each task's pairs, as they were scored."""
    table = results["examples"]
    shown = legible(table, prompt_length=200)
    shown.insert(0, "task", table.task + table.negligible.map({True: " ‡", False: ""}))
    return shown


def negligible_note(results: Results) -> str:
    """A sentence on the tasks whose correct answers the model hardly considers, or nothing."""
    tasks = results["examples"].query("negligible").task.unique() if "examples" in results else ()
    if not len(tasks):
        return ""
    return (
        f"‡ The correct answers of {', '.join(tasks)} have almost no probability, so the wrong tokens may "
        "have been scored. Compare them with the model's own next token."
    )


def main_numbers(results: Results) -> pd.DataFrame:
    """A row per task: whether the model solves it, and how much of that its own circuit keeps."""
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
        numbers |= {"metric": scored.metric, "probability": scored.mean_probability.map("{:.2g}".format)}
    return pd.DataFrame(numbers).drop(columns=["random circuit"] * bool(table.random.isna().all()))


def published_applies(results: Results) -> bool:
    """Whether this run makes the comparison that the paper's Table 2 reports."""
    sources = results["sources"].groupby("task").source.first()
    groups = results.competence.group
    groups = groups[groups.index.isin(PAPER_TASKS)] if "clusters_paper" in results else groups
    return is_the_papers_comparison(results.groups, groups.to_dict(), sources.to_dict())


def group_test(results: Results, *, published: bool = False) -> pd.DataFrame:
    """This run's Table 2: over all tasks, and over the solved ones where those give a test too."""
    tests = results["tests"].query(
        f"variant == {results.scorer!r} and grouping == 'group' and measure in ['faithfulness', 'iou'] "
        "and n_within > 0 and n_between > 0"
    )
    between, within = ("calc_lang", "calc_calc") if published else ("between", "within")
    names = {"between": between, "within": within, "p": "p", "p_exact": "p_exact"}
    ours = [
        {"model": "This run, the paper's ten tasks" if tasks == "paper" else f"This run, {tasks} tasks"}
        | {f"{r.measure}.{new}": getattr(r, old) for r in rows.itertuples() for old, new in names.items()}
        for tasks, rows in tests.groupby("tasks")
    ]
    theirs = TABLE_2.assign(model=TABLE_2.model + " (published)").to_dict("records") if published else []
    return pd.DataFrame([*ours, *theirs])


def as_text(results: Results) -> str:
    """What `innerworks circuits` prints at its end."""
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
    if results.has_test and results.groups:
        tests = results["tests"].query(
            f"variant == {results.scorer!r} and grouping == 'group' and tasks == 'all'"
        )
        tests = tests.set_index("measure").loc[["faithfulness", "iou"], ["within", "between", "p", "p_exact"]]
        text = tests.rename_axis(None).to_string(na_rep="n/a", float_format="{:.3g}".format)
        title = "Overlap within {}, and between it and {} (faithfulness over its diagonal)"
        parts.append(f"{title.format(*results.groups)}\n{text}")
    return "\n\n".join(parts)
