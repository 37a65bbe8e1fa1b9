"""What the keys in the result tables are called in figures."""

NAMES = {
    "mt": "MT",
    "sp": "SP",
    "pp_iobj": "PP-IOBJ",
    "pp_subj": "PP-SUBJ",
    "base": "Base",
    "subnetwork": "Subnetwork",
    "random_layers": "Random\nlayers",
    "wrong_rule": "Wrong\nrule",
    "mixed": "Mixed (not\nthe paper's)",
    "test": "Test",
    "gen": "Generalisation",
    "whole-gen": "Whole generalisation set",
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


def name(key: object) -> str:
    """A foreign corpus's own names stay as they are."""
    kind, _, variant = str(key).partition(".")
    if kind in ("constituency", "dependency") and variant:
        return f"{'const.' if kind == 'constituency' else 'dep.'}\n{variant}"
    return NAMES.get(str(key), str(key))
