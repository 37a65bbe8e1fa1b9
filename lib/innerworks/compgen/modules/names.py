"""Find a model's weights and modules by name. A `*` stands for any text between two dots."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import TypeVar

from torch import nn

from innerworks.compgen.modules import messages

T = TypeVar("T")

Names = str | Iterable[str]


def find_modules(model: nn.Module, names: Names) -> dict[str, nn.Module]:
    """The modules of these names. One that has several names comes once, under the first that matched."""
    known = dict(model.named_modules(remove_duplicate=False))
    found: dict[nn.Module, str] = {}
    for pattern in _listed(names):
        for name, module in _matching(pattern, known, "module").items():
            found.setdefault(module, name)
    return {name: module for module, name in found.items()}


def find_weights(model: nn.Module, names: Names) -> dict[str, nn.Parameter]:
    """The parameters of these names, in the model's order. A module's name stands for the matrices in it.

    A tied weight comes once, under the name that `named_parameters` gives it.
    """
    known = dict(model.named_modules(remove_duplicate=False)) | dict(
        model.named_parameters(remove_duplicate=False)
    )
    chosen: set[nn.Parameter] = set()
    for pattern in _listed(names):
        weights = [w for part in _matching(pattern, known, "weight or module").values() for w in _in(part)]
        if not weights:
            raise messages.no_matrices(pattern)
        chosen.update(weights)
    return {name: weight for name, weight in model.named_parameters() if weight in chosen}


def _in(part: nn.Module | nn.Parameter) -> list[nn.Parameter]:
    return (
        [weight for weight in part.parameters() if weight.dim() > 1]
        if isinstance(part, nn.Module)
        else [part]
    )


def _listed(names: Names) -> list[str]:
    listed = [names] if isinstance(names, str | nn.Module) else list(names)
    if not listed or not all(isinstance(name, str) for name in listed):
        raise messages.no_site_names()
    return listed


def _matching(pattern: str, known: Mapping[str, T], kind: str) -> dict[str, T]:
    if pattern in known:  # a name may itself hold characters that patterns use
        return {pattern: known[pattern]}
    parts = pattern.split(".")
    found = {
        name: value
        for name, value in known.items()
        if name and name.count(".") + 1 == len(parts) and all(map(fnmatchcase, name.split("."), parts))
    }
    if not found:
        raise messages.unknown_site(pattern, kind, known)
    return found
