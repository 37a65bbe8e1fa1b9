"""A built-in task's pairs, as `circuits.pairs` asks for them."""

from typing import Any

from innerworks.circuits.study.params import PairParams
from innerworks.circuits.tasks.chat import task_in_chat
from innerworks.circuits.tasks.generate import generate
from innerworks.circuits.tasks.gsm_plus import read_gsm_plus
from innerworks.circuits.tasks.pairset import PairSet


def built_in_pairs(
    task: str, tokenizer: Any, wanted: PairParams, seed: int, *, reworded: bool = False
) -> PairSet:
    """Generated or read from GSM-Plus, and wrapped for a chat model if that is wanted."""
    options = wanted.model_dump(include={"find", "evaluate", "examples"})
    if task == "word_problem" and wanted.word_problems != "generated":
        pairs = read_gsm_plus(wanted.word_problems, tokenizer, seed=seed, **options)
    else:
        options |= wanted.model_dump(include={"balanced", "operations"})
        pairs = generate(task, tokenizer, reworded=reworded, seed=seed, **options)
    return task_in_chat(pairs, tokenizer, wanted.reply) if wanted.chat else pairs
