"""The state in which a user's model is measured."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Switch off dropout and PyTorch's fused Transformer layers, and afterwards put both back as they were.

    The fused path runs no submodule and has no gradient, and it hands on batches as nested tensors.
    """
    modes = {module: module.training for module in model.modules()}
    fused = torch.backends.mha.get_fastpath_enabled()
    try:
        torch.backends.mha.set_fastpath_enabled(False)
        model.eval()
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)
        for module, training in modes.items():  # parents come first, so a child's own mode wins
            if module.training != training:
                module.train(training)
