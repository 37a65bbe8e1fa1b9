"""Sentences that say what a run of the circuits study measured. Each is true of any model and any tasks."""

import numpy as np
import pandas as pd

from innerworks.analysis.circuits.neuron_claims import is_grammar
from innerworks.circuits.tasks.catalogue import TASKS
from innerworks.report.circuits.effects import main_effects
from innerworks.report.circuits.results import Results
from innerworks.report.circuits.sweeps import LESIONS, at_main_size
from innerworks.report.prose import capital, counted, joined, listed, percent, span

_SERVES = 0.5
_OVERSHOOTS = 1.5
_WIDE = 0.5  # an interval of a share that says little
_LONGEST_EXAMPLE = 600  # characters


def _judged(results: Results) -> list[str]:
    """The tasks that a sentence speaks of: the solved ones, or all where none is."""
    return results.solved or results.tasks


def _scope(results: Results, tasks: list[str]) -> str:
    solved = "solved " * (set(tasks) <= set(results.solved))
    return f"the {counted(len(tasks), f'{solved}task')}"


def solves(results: Results) -> str:
    """Say how many of the tasks the model solves."""
    tasks, solved = results.tasks, results.solved
    if len(tasks) == 1:
        said = f"{'solves' if solved else 'does not solve'} the task {tasks[0]}"
    elif len(solved) == len(tasks):
        said = "solves both tasks" if len(tasks) == 2 else f"solves all {len(tasks)} tasks"
    else:
        said = f"solves {len(solved) or 'none'} of the {len(tasks)} tasks"
    return f"{results.model} {said}" + ", so what follows means little" * (not solved) + "."


def only_prefers(results: Results) -> str:
    """Say on how many of the solved tasks the model would mostly not give the answer itself."""
    if not (wrong := [task for task in results.solved if task in results.mostly_wrong]):
        return ""
    where = "" if len(wrong) == len(results.solved) else f" on {len(wrong)} of them"
    return f"That is as a choice between two answers: left to itself, it is mostly wrong{where}."


def incompetence(results: Results) -> str:
    """Name the tasks that are not solved, and those that are solved only as a choice between two answers."""
    unsolved = [task for task in results.tasks if task not in results.solved]
    table = results.competence
    wrong = [f"{t} ({percent(table.top_1[t])})" for t in results.solved if t in results.mostly_wrong]
    return joined(
        f"It does not solve {listed(unsolved, 'or')}." if unsolved and results.solved else "",
        f"Its own next token is right less than half of the time on {listed(wrong)}. What is found there "
        "explains why it prefers one of two given answers, and no more."
        if wrong
        else "",
    )


def groups(results: Results) -> dict[str, str]:
    """Define the groups by their tasks, if the run has several."""
    members = results.competence.groupby("group", sort=False).groups
    each = [f"The {group} tasks are {listed(tasks)}." for group, tasks in members.items() if len(tasks) > 1]
    each += [f"The one {group} task is {tasks[0]}." for group, tasks in members.items() if len(tasks) == 1]
    each += ["“The pairs”, among the details below, has examples of each."] * ("examples" in results)
    return {"Groups": joined(*each)} if len(members) > 1 else {}


def grammar(results: Results) -> dict[str, str]:
    """Define the side that the claims on neurons set against calculation, if the run has it."""
    if not (tasks := [task for task in results.built_in if is_grammar(TASKS[task])]):
        return {}
    return {"Grammar": f"The language tasks that have no numbers in them, which here means {listed(tasks)}."}


def example(results: Results) -> dict[str, str]:
    """Pick a short pair of the run, from a solved task if there is one."""
    if "examples" not in results:
        return {}
    rows = results.examples
    rows = rows[rows.task.isin(_judged(results)) & (rows.prompt.str.len() <= _LONGEST_EXAMPLE)]
    if rows.empty:
        return {}
    row = rows.loc[rows.prompt.str.len().idxmin()]
    clean = {f"A clean prompt of {row.task}, whose answer is “{row.correct}”": row.prompt}
    if "corrupted_prompt" not in rows:
        return clean
    return clean | {f"Its corrupted prompt, whose answer is “{row.incorrect}”": row.corrupted_prompt}


def lesions(results: Results, *, by_group: bool = False) -> str:
    """Say what a task loses without its own top neurons, another task's, and random ones."""
    tasks, groups = _judged(results), results.competence.group
    cells = at_main_size(results["lesions"])
    cells = cells[cells.task.isin(tasks) & np.isfinite(cells.lost)]
    own, others = (
        cells[cells.lesion == cells.task],
        cells[cells.lesion.isin(tasks) & (cells.lesion != cells.task)],
    )
    if own.empty:
        return "No task has a gap that a lesion could take away."
    alike = others.lesion.map(groups).to_numpy() == others.task.map(groups).to_numpy()
    rivals = {"another task's": others}
    if by_group and 0 < alike.sum() < len(alike):
        rivals = {
            "those of another task in its group": others[alike],
            "those of a task outside it": others[~alike],
        }
    rivals["random ones"] = cells[cells.lesion == LESIONS.random]
    losses = [f"{percent(rows.lost.mean())} without {name}" for name, rows in rivals.items() if len(rows)]
    neurons = counted(int(own.neurons.max()), "neuron")
    subject = (
        f"On average over {_scope(results, tasks)}, a task" if len(tasks) > 1 else f"The task {tasks[0]}"
    )
    against = f", against {listed(losses)}" if losses else ""
    return (
        f"{subject} loses {percent(own.lost.mean())} of its performance without its top {neurons}{against}."
    )


def uncertain_lesions(results: Results) -> str:
    """Warn of the tasks whose loss without their own neurons has a wide interval, or none."""
    cells = at_main_size(results["lesions"])
    own = cells[(cells.lesion == cells.task) & cells.task.isin(_judged(results))]
    if not (tasks := list(own.task[~(own.lost_high - own.lost_low < _WIDE)])):
        return ""
    return (
        f"There are too few held-out pairs to say with any precision what is lost of {listed(tasks, 'or')}. "
        "The intervals are in lesions.csv."
    )


def numbers_alone(results: Results) -> str:
    """Warn if calculation is lost without the neurons of tasks that only pass a number on."""
    if not results.has_rows("lesions"):
        return ""
    numeric = [t for t in results.built_in if t in results.solved and TASKS[t].numbers == "answer"]
    calculating = [task for task in numeric if results.competence.group[task] == "calculation"]
    cells = at_main_size(results["lesions"])
    cells = cells[cells.lesion.isin(set(numeric) - set(calculating)) & cells.task.isin(calculating)]
    if not cells.lost.mean() > _SERVES:
        return ""
    return (
        f"But a task that calculates a number also loses {percent(cells.lost.mean())} without the neurons of "
        "one that gives a number without calculating. So these may be neurons for reading or writing numbers."
    )


def crossed(results: Results) -> str:
    """Say how much more two crossed tasks overlap for each thing that they have in common."""
    if not results.has_rows("effects"):
        return ""
    measure, effects = main_effects(results)
    common = {
        "alphabet": "a common alphabet",
        "operation": "a common operation",
        "numbers": "numbers in two forms",
    }
    each = [
        f"{effects[factor]:z.2f} for {words}"
        for factor, words in common.items()
        if factor in effects.dropna()
    ]
    return f"In the panel “{measure}”, the effect at the main size is {listed(each)}." if each else ""


def calculation_or_numbers(results: Results) -> str:
    """Set the effects of calculation and of numbers on faithfulness side by side, where both are known."""
    effects = results["claims"].set_index("claim").ours.dropna() if "claims" in results else {}
    if "9a" not in effects or "10a" not in effects:
        return ""
    calculating, numbers = effects["9a"], effects["10a"]
    return (
        f"The effect on faithfulness is {calculating:z.2f} for calculating, and {numbers:z.2f} for numbers."
    )


def _own_faithfulness(results: Results) -> pd.Series:
    return results["baselines"].set_index("task").own[_judged(results)]


def circuits(results: Results) -> str:
    """Say how large the circuits are, and how much of their own tasks they restore."""
    if not results.has_edges:
        return "At this run's circuits.share a circuit has no edges, so none is drawn or compared. Raise it."
    own, share = _own_faithfulness(results), results.params.get("circuits.share")
    part = f"{100 * share:.2g}% of the " if share and share < 0.995 else ""
    size = counted(int(results["baselines"].circuit_edges.max()), "edge")
    size += f" ({part}connections between heads and MLPs)"
    subject = (
        f"For each of {_scope(results, list(own.index))}" if len(own) > 1 else f"For the task {own.index[0]}"
    )
    weak = int((own[results.solved] <= _SERVES).sum())
    which = "Half or less" if weak == len(own) else f"For {weak} of them, it restores half or less, which"
    return joined(
        f"{subject}, a circuit of {size} restores {span(own)} of the performance.",
        f"{which} is too little to account for the task." * bool(weak),
        _overshooting(own),
    )


def _overshooting(own: pd.Series) -> str:
    """Warn of a faithfulness far above 1, which a mean of ratios gets from one pair with hardly a gap."""
    if not (tasks := list(own.index[own > _OVERSHOOTS])):
        return ""
    return (
        "Far more than 100% often comes from pairs that the model hardly tells apart, so take care with "
        f"every finding that involves {listed(tasks, 'or')}."
    )


def random_circuits(results: Results) -> str:
    """Say what random circuits restore of the same tasks."""
    random = results["baselines"].set_index("task").random[_judged(results)]
    has_any = results.has_edges and random.notna().any()
    return f"Random circuits of that size restore {span(random)}." if has_any else ""


def weak_circuits(results: Results) -> str:
    """Warn of the solved tasks whose own circuits restore no more than half of them."""
    own = _own_faithfulness(results)[results.solved]
    weak = [f"{percent(value)} of {task}" for task, value in own[own <= _SERVES].items()]
    if not weak or not results.has_edges:
        return ""
    return (
        f"The task's own circuit restores only {listed(weak)}. Such a circuit leaves out much of what the "
        "model does, so its overlap with others says little. Try a larger one, with circuits.share in "
        "params.yaml or with --edges, and more pairs to find it."
    )


def _means(results: Results, measure: str) -> pd.Series | None:
    """The row of the group test for a measure: over solved tasks if they give one, and else over all."""
    if not results.has_test:
        return None
    rows = results["tests"].query("grouping == 'group' and n_within > 0 and n_between > 0")
    rows = rows[(rows.variant == results.scorer) & (rows.measure == measure)].set_index("tasks")
    return next((rows.loc[tasks] for tasks in ("solved", "all") if tasks in rows.index), None)


def _between_tasks(results: Results, name: str) -> tuple[pd.DataFrame, str]:
    """A matrix's cells off the diagonal, and words for their tasks: the solved ones, if two are."""
    tasks, cells = results.solved if len(results.solved) > 1 else results.tasks, results[name]
    cells = cells[cells.circuit.isin(tasks) & cells.task.isin(tasks) & (cells.circuit != cells.task)]
    return cells, _scope(results, tasks)


def _by_groups(row: pd.Series, within: str, between: str) -> str:
    return (
        f"over {'the solved' if row.name == 'solved' else 'all'} tasks, it is {within} among the "
        f"{row['first']} tasks, and {between} between them and the {row['second']} tasks"
    )


def overlap(results: Results, *, by_group: bool = False) -> str:
    """Say how far two tasks' circuits overlap, beside chance."""
    cells, scope = _between_tasks(results, "iou")
    subject = (
        f"Among {scope}, two circuits have on average" if len(cells) > 2 else f"The circuits of {scope} have"
    )
    said = (
        f"{subject} {percent(cells.iou.mean())} of their combined edges in common, where chance gives "
        f"{percent(cells.chance.mean())}."
    )
    if by_group and (row := _means(results, "iou")) is not None:
        said += f" {capital(_by_groups(row, percent(row.within), percent(row['between'])))}."
    return said


def transfer(results: Results) -> str:
    """Say how much of a task another task's circuit restores."""
    cells, scope = _between_tasks(results, "faithfulness")
    mean = percent(cells.faithfulness.mean())
    said = f"Among {scope}, one task's circuit restores {mean} of another task on average."
    if (row := _means(results, "raw_faithfulness")) is not None:
        said += f" {capital(_by_groups(row, percent(row.within), percent(row['between'])))}."
        said += " These shares are not divided by the diagonal."
    return said
