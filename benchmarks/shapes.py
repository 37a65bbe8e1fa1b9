"""Models of the paper's shapes with random weights, and a way to count the memory that work takes."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoConfig, AutoModelForCausalLM

from innerworks.circuits.engine.families import view
from innerworks.circuits.engine.model import Model
from innerworks.circuits.engine.pairs import AlignedPair

_8B = {
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
}
LLAMA_8B = _8B | {
    "model_type": "llama",
    "num_hidden_layers": 32,
    "intermediate_size": 14336,
    "vocab_size": 128256,
}
QWEN3_8B = _8B | {
    "model_type": "qwen3",
    "num_hidden_layers": 36,
    "intermediate_size": 12288,
    "vocab_size": 151936,
}


def shaped(config: dict[str, Any], device: str, dtype: torch.dtype = torch.bfloat16) -> Model:
    """A model of this configuration, without a tokenizer. On `meta` it takes no memory."""
    with torch.device(device):
        hf = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config), dtype=dtype)
    return view(config["model_type"], hf, None)


def long_pairs(count: int, length: int, start: int = 1, *, ragged: bool = False) -> list[AlignedPair]:
    """Pairs that have only their first token in common, and differ at `start`."""
    prompts = [(0, *[2 + number % 500] * (length - 1 - ragged * number)) for number in range(count)]
    return [AlignedPair(ids, (*ids[:start], 1, *ids[start + 1 :]), (0,), (1,)) for ids in prompts]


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
