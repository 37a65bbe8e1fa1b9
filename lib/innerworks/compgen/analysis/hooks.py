"""Change what modules return, without changing their code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from innerworks.compgen import messages
from innerworks.compgen.seq2seq.model import Eraser


@contextmanager
def editing(modules: Mapping[str, nn.Module], edits: Mapping[str, Eraser], axis: int = -1) -> Iterator[None]:
    """Within this block, each call of a named module has its activations passed through that name's edit.

    The activations are the first floating-point tensor of the output, which may be a tuple, a list or a dict.
    An edit sees them with `axis` last.
    """
    with ExitStack() as hooks:
        for name, edit in edits.items():
            hooks.enter_context(modules[name].register_forward_hook(partial(_edited, name, edit, axis)))
        yield


def _edited(name: str, edit: Eraser, axis: int, module: nn.Module, inputs: Any, output: Any) -> Any:
    parts, layout = tree_flatten(output)
    for place, x in enumerate(parts):
        if isinstance(x, Tensor) and x.is_floating_point():
            if not -x.dim() <= axis < x.dim():
                raise messages.no_such_axis(name, axis, x.shape)
            # Under autocast an eraser's products would be rounded to bfloat16, and leave some of the concept.
            with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
                edited = edit(x.movedim(axis, -1)).movedim(-1, axis)
            # The code that follows may take a view, which needs the layout that the module gave.
            parts[place] = edited.contiguous() if x.is_contiguous() else edited
            return tree_unflatten(parts, layout)
    raise messages.no_activations(name, output)
