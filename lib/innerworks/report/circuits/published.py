"""Table 2 of Kisako, Kuribayashi and Sasano: mean overlap of task pairs, and the one-sided U test."""

from collections.abc import Mapping

import pandas as pd

TASKS = {
    "calculation": {"arithmetic", "arithmetic_words", "formula_bracketing", "word_problem"},
    "language": {"spell_out", "to_formula", "sentence_bracketing", "agreement", "pronoun", "hypernym"},
}
"""The paper's groups, in the order in which it compares them."""
_BUILT_IN_SOURCES = {"generated", "GSM-Plus"}

TABLE_2 = pd.DataFrame(
    [
        ("Llama-3.1-8B", 0.407, 0.706, 3.03e-3, 0.223, 0.299, 2.55e-3),
        ("Qwen3-1.7B", 0.356, 0.673, 1.34e-3, 0.244, 0.288, 2.85e-2),
        ("Qwen3-4B", 0.369, 0.769, 3.98e-4, 0.225, 0.268, 1.06e-2),
        ("Qwen3-8B", 0.379, 0.716, 3.48e-4, 0.236, 0.283, 1.43e-2),
    ],
    columns=[
        "model",
        "faithfulness.calc_lang",
        "faithfulness.calc_calc",
        "faithfulness.p",
        "iou.calc_lang",
        "iou.calc_calc",
        "iou.p",
    ],
)


def is_the_papers_comparison(
    compared: tuple[str, str] | None, groups: Mapping[str, str], sources: Mapping[str, str]
) -> bool:
    """Whether the two compared groups hold the paper's ten tasks, built in, and no other.

    Args:
        groups: Each task's group.
        sources: Where each task's pairs came from. A user's file may bear a built-in task's name.
    """
    members = {name: {task for task, group in groups.items() if group == name} for name in TASKS}
    built_in = all(sources.get(task) in _BUILT_IN_SOURCES for tasks in TASKS.values() for task in tasks)
    return compared == tuple(TASKS) and members == TASKS and built_in
