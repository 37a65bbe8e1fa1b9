"""The checks that a model passes before it is used: its arguments, files, memory and logits."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from innerworks.circuits.backends.base import Model
from innerworks.circuits.backends.native.backend import NativeModel
from innerworks.circuits.backends.native.forward import Packed, cached_prefix, final_residual
from innerworks.circuits.backends.native.segment import Segment
from innerworks.circuits.backends.native.stock_layers import MERGE
from innerworks.circuits.pairs import LONG_PAIR, AlignedPair
from innerworks.core.devices import require_room
from innerworks.core.errors import InputError, InputWarning

# Of the logits' norm. In half precision it is Hugging Face's rounding of the residual stream that dominates.
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.15, torch.float16: 0.05}
_PROBE = "The keys to the old cabinet in the hall are on the table, and the answer to two plus three is five."


def require_arguments(model: Any, tokenizer: Any, dtype: str, dtypes: Collection[str]) -> None:
    """Refuse arguments of `load_model` that name no model, tokenizer or number type."""
    if dtype not in dtypes:
        raise InputError(f"dtype is one of {', '.join(dtypes)}, not {dtype!r}.")
    if isinstance(model, str | Path):
        return
    from transformers import PreTrainedModel

    if hasattr(model, "config") and not isinstance(model, PreTrainedModel):
        raise InputError(
            f"This {type(model).__name__} is a wrapper, whose changes the engine would not see. Pass the "
            f"Hugging Face model itself. {MERGE}"
        )
    if not hasattr(model, "config"):
        raise InputError(
            f"A model is a hub id, a folder or a Hugging Face model, not a {type(model).__name__}."
        )
    if dtype not in ("auto", str(model.dtype).removeprefix("torch.")):
        message = f"A model in memory stays in {model.dtype}. For {dtype}, convert it with `.to()` first."
        warnings.warn(message, InputWarning, stacklevel=3)
    if tokenizer is None and not model.name_or_path:
        raise InputError(f"This {type(model).__name__} has no name to find a tokenizer by. Pass `tokenizer`.")


def require_no_adapter(name: str) -> None:
    """Refuse a folder with an adapter. Whether Hugging Face applies one depends on what else is installed."""
    if Path(name, "adapter_config.json").exists():
        raise InputError(f"The folder {name} holds an adapter (adapter_config.json). {MERGE} Then save that.")


def require_fit(shapes: Model, device: torch.device) -> None:
    """Refuse a model, known so far by its shapes alone, that leaves the device no room for one pair."""
    needed = shapes.weight_bytes + max(shapes.batch_bytes([LONG_PAIR], 0, work) for work in (5, None))
    dtype = str(shapes.dtype).removeprefix("torch.")
    require_room(shapes.name, needed, device, f"its {dtype} weights and one pair of 100 tokens")


def require_all_weights(name: str, missing: Collection[str]) -> None:
    """Refuse files that lack weights. Hugging Face would fill those in at random."""
    if missing:
        shown = ", ".join(sorted(missing)[:5])
        raise InputError(f"The model {name} lacks weights, which would be random: {shown}.")


def require_vocabulary(name: str, tokenizer: Any) -> None:
    """Refuse the empty tokenizer that Hugging Face makes for a folder without tokenizer files."""
    if not tokenizer(_PROBE, add_special_tokens=False)["input_ids"]:
        raise InputError(f"The model {name} has no tokenizer files. Save its tokenizer beside it.")


@contextmanager
def _evaluating(hf: Any) -> Iterator[None]:
    modes = {module: module.training for module in hf.modules()}
    hf.eval()
    try:
        yield
    finally:
        for module, training in modes.items():
            module.training = training


@torch.no_grad()
def logit_deviation(model: NativeModel) -> float:
    """The relative distance from Hugging Face's logits, on a ragged batch with both kinds of prefix."""
    text = model.tokenizer(_PROBE, add_special_tokens=False)["input_ids"][: min(24, model.max_tokens)]
    prompts = [(tuple(text), len(text) // 2), (tuple(text[:-2]), len(text) // 4)]
    # Only the clean prompts are run. A token changed at `start` makes all before it a cached prefix.
    pairs = [
        AlignedPair(ids, (*ids[:start], int(ids[start] == 0), *ids[start + 1 :]), (0,), (1,))
        for ids, start in prompts
    ]
    shared = text[: pairs[1].start]
    common = cached_prefix(model, Segment.of(model, [0], [len(shared)]), [shared]) if shared else None
    batch = Packed.of(model, pairs, len(shared), common)
    final = final_residual(model, replace(batch.segment, read=None), batch.clean)
    ours = model.logits(model.final_norm(final))
    with _evaluating(model.hf):
        logits = model.hf(torch.tensor([text], device=model.device), use_cache=False).logits[0].float()
    theirs = torch.cat([logits[start : len(ids)] for ids, start in prompts])
    return float((ours - theirs).norm() / theirs.norm())


def require_agreement(model: NativeModel) -> None:
    """Refuse a model unless its tokenizer fits it, and the engine reproduces its logits."""
    if model.tokenizer.vocab_size > len(model.embedding):  # added tokens only matter to pairs that use them
        raise InputError(
            f"The tokenizer has {model.tokenizer.vocab_size} tokens, "
            f"and the model {model.name} only {len(model.embedding)}."
        )
    deviation = logit_deviation(model)
    if not deviation <= _TOLERANCE[model.dtype]:  # written so that NaN is refused too
        raise InputError(
            f"The model {model.name} is not supported: the engine's logits differ from Hugging Face's by "
            f"{deviation:.2g} of their norm. It may have layers or settings that its family lacks."
        )
