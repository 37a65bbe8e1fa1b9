"""From a user's pairs to a task of the study: the same steps in the pipeline and on the command line."""

import warnings
from collections.abc import Sequence
from typing import Any

from innerworks.circuits.pairfiles.skipping import HOW_TO_SKIP, KeptPairs, usable_pairs
from innerworks.circuits.pairs import MAX_PROMPT_TOKENS, Pair, align
from innerworks.circuits.study.params import OwnTask
from innerworks.circuits.tasks.chat import in_chat
from innerworks.core.errors import InputError, InputWarning

_MOSTLY_DISTINCT = 0.9  # pairs drawn at random from a template may repeat now and then


def fit_to_model(
    pairs: Sequence[Pair], task: OwnTask, tokenizer: Any, max_tokens: int = MAX_PROMPT_TOKENS
) -> KeptPairs:
    """The pairs as the model will see them, all of which its tokenizer can align."""
    fitted = KeptPairs(
        in_chat(pairs, tokenizer, task.reply) if task.chat else pairs, getattr(pairs, "dropped", None)
    )
    if task.skip_unusable:
        fitted = usable_pairs(fitted, tokenizer, max_tokens)
    try:
        align(fitted, tokenizer, max_tokens)
    except InputError as error:
        raise InputError(f"{error}\n{HOW_TO_SKIP}") from error
    if (distinct := len(set(fitted))) < _MOSTLY_DISTINCT * len(fitted):
        warnings.warn(
            f"Only {distinct:,} of the {len(fitted):,} pairs are distinct. Repeats count as new evidence, so "
            "the intervals will be too narrow. Remove them.",
            InputWarning,
            stacklevel=2,
        )
    return fitted
