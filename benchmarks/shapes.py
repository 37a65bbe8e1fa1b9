"""Models of the paper's shapes with random weights, and a way to count the memory that work takes."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from innerworks.circuits.backends.native.backend import NativeModel
from innerworks.doctor import shapes
from innerworks.doctor.shapes import LLAMA_8B, QWEN3_8B, long_pairs

__all__ = ["LLAMA_8B", "QWEN3_8B", "long_pairs", "peak_bytes", "shaped"]


def shaped(
    config: dict[str, Any], device: str | torch.device, dtype: torch.dtype = torch.bfloat16
) -> NativeModel:
    """A random model whose layers are checked already.

    The first check builds a stock model on the meta device. That takes no memory, but would be counted.
    """
    return shapes.shaped(config, device, dtype).reread()


class _Ledger(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.now = self.peak = 0

    def _release(self, size: int) -> None:
        self.now -= size

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def storages(tree: Any) -> set[Any]:
            return {x.untyped_storage() for x in tree_leaves(tree) if isinstance(x, torch.Tensor)}

        result = func(*args, **(kwargs or {}))
        for storage in storages(result) - storages((args, kwargs)):
            self.now += storage.nbytes()
            weakref.finalize(storage, self._release, storage.nbytes())
        self.peak = max(self.peak, self.now)
        return result


def peak_bytes(work: Callable[[], object]) -> int:
    """The most bytes that tensors made by `work` held at once. It also counts meta tensors."""
    with _Ledger() as ledger:
        work()
    return ledger.peak
