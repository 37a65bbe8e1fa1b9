"""What the keys in the result tables are called in figures."""

import re

WHOLE = "whole-gen"
"""The `category` of the mean over all generalisation sentences."""
MEASURES = {
    "exact_match": "Exact match",
    "order_invariant": "Order-invariant match",
    "semantic_match": "Semantic match",
}
_NAMES = {
    "mt": "MT",
    "sp": "SP",
    "base": "Base",
    "subnetwork": "Subnetwork",
    "random_layers": "Random\nlayers",
    "wrong_rule": "Wrong\nrule",
    "mixed": "Mixed (not\nthe paper's)",
    "test": "Test",
    "gen": "Generalisation",
    WHOLE: "Whole generalisation set",
    "wrong": "Wrong-rule targets",
    "leace": "LEACE",
    "random_orthogonal": "Random, orthogonal",
    "random_whitened": "Random, whitened",
    "default_svd_tol": "LEACE, default svd_tol",
    "training_mode": "LEACE, training mode",
    "placebo_word": "Placebo: word",
    "placebo_position": "Placebo: word and position",
    "balanced": "Balanced within words",
    "probe_before": "Before erasure",
    "probe_after": "After erasure",
    "none": "nothing",
}
_SHORT_KINDS = {"constituency": "const.", "dependency": "dep."}


def task_name(task: str) -> str:
    """Give a task's name in a sentence."""
    return {"mt": "translation", "sp": "semantic parsing"}.get(task, task)


def pattern_name(pattern: str) -> str:
    """Give a pattern's name in a sentence, for a reader who has not met its abbreviation."""
    known = {
        "pp_iobj": "a phrase on the indirect object",
        "pp_subj": "a phrase on the subject",
        "rc_subj": "a relative clause on the subject",
    }
    return known.get(pattern, f"the pattern {display_name(pattern)}")


def display_name(key: object) -> str:
    """Give the name that figures show for a key. Patterns and concepts are known by their form."""
    text = str(key)
    if re.fullmatch(r"[a-z]{2}_(subj|iobj|by)", text):
        return text.upper().replace("_", "-")
    if concept := re.fullmatch(r"([a-z]\w*)\.([\w+-]+)", text):
        return f"{_SHORT_KINDS.get(concept[1], concept[1])}\n{concept[2]}"
    return _NAMES.get(text, text)
