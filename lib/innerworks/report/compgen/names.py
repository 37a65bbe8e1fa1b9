"""What the keys in the result tables are called in figures."""

import re

WHOLE = "whole-gen"
"""The `category` of the mean over all generalisation sentences."""
NAMES = {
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
    "probe_before": "Before erasure",
    "probe_after": "After erasure",
    "none": "nothing",
}
SHORT_KINDS = {"constituency": "const.", "dependency": "dep."}


def name(key: object) -> str:
    """Patterns and concepts are known by their form, so new ones need no entry. Unknown names stay."""
    text = str(key)
    if re.fullmatch(r"[a-z]{2}_(subj|iobj|by)", text):
        return text.upper().replace("_", "-")
    if concept := re.fullmatch(r"([a-z]\w*)\.([\w+-]+)", text):
        return f"{SHORT_KINDS.get(concept[1], concept[1])}\n{concept[2]}"
    return NAMES.get(text, text)
