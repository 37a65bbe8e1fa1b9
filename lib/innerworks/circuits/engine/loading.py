"""Load a model, and refuse it unless the engine reproduces its logits."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from innerworks.circuits.engine.architecture import Model, require_supported, view
from innerworks.circuits.engine.batch import Batcher
from innerworks.circuits.engine.forward import final_residual
from innerworks.circuits.engine.memory import batch_bytes, require_room, weight_bytes
from innerworks.circuits.pairs import AlignedPair
from innerworks.pipeline.devices import choose_device
from innerworks.pipeline.errors import InputError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
_BFLOAT16_FROM = 3e9  # weights
# Of the logits' norm. In half precision it is Hugging Face's rounding of the residual stream that dominates.
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.15, torch.float16: 0.05}
_PROBE = "The keys to the old cabinet in the hall are on the table, and the answer to two plus three is five."


def _remedy(error: BaseException) -> str:
    from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, RevisionNotFoundError

    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, HfHubHTTPError):
        cause = cause.__cause__ or cause.__context__
    login = "accept its licence on huggingface.co and log in with `hf auth login` or HF_TOKEN"
    if isinstance(cause, GatedRepoError):
        return f"It is gated: {login}."
    if isinstance(cause, RevisionNotFoundError):
        return "It has no such revision."
    if "trust_remote_code" in str(error):
        return "It needs its own code, which is never run. Choose a GPT-2, Llama, Qwen2 or Qwen3 model."
    return (
        f"Give a preset, a hub id or a folder that holds a model. If it is gated or private, {login}. "
        f"The cause was: {(str(error).strip() or repr(error)).splitlines()[0]}"
    )


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Name the model and the remedy, whichever of many error types the hub or a file parser raises."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The model {name} cannot be loaded. {_remedy(error)}") from error


def load_tokenizer(name: str, revision: str | None = None) -> Any:
    from transformers import AutoTokenizer

    with fetching(name):
        tokenizer: Any = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    if not tokenizer(_PROBE, add_special_tokens=False)["input_ids"]:
        raise InputError(f"The model {name} has no tokenizer files. Save its tokenizer beside it.")
    return tokenizer


def _from_files(name: str, revision: str | None, device: torch.device, dtype: str) -> Any:
    """Check the family and the memory on the configuration alone, before gigabytes are downloaded."""
    from transformers import AutoConfig, AutoModelForCausalLM

    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    with fetching(name):
        config = AutoConfig.from_pretrained(name, **options)
        require_supported(name, config)
        with torch.device("meta"):
            empty = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    if dtype == "auto":
        dtype = "bfloat16" if empty.num_parameters() >= _BFLOAT16_FROM else "float32"
    shapes = view(name, empty.to(DTYPES[dtype]), None)
    pair = AlignedPair((0,) * 100, (1,) * 100, (0,), (1,))
    needed = weight_bytes(shapes) + max(batch_bytes(shapes, [pair], 0, steps) for steps in (5, None))
    require_room(name, needed, device, f"its {dtype} weights and one pair of 100 tokens")

    with fetching(name):
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=DTYPES[dtype],
            device_map=device,
            use_safetensors=True,
            output_loading_info=True,
            **options,
        )
    hf, info = loaded
    if missing := sorted(info["missing_keys"]):
        raise InputError(f"The model {name} lacks weights, which would be random: {', '.join(missing[:5])}.")
    return hf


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
def logit_deviation(model: Model) -> float:
    """The relative distance from Hugging Face's logits, on a ragged batch with both kinds of prefix."""
    text = model.tokenizer(_PROBE, add_special_tokens=False)["input_ids"][: min(24, model.max_tokens)]
    prompts = [(tuple(text), len(text) // 2), (tuple(text[:-2]), len(text) // 4)]
    pairs = [
        AlignedPair(ids, (*ids[:start], int(ids[start] == 0), *ids[start + 1 :]), (0,), (1,))
        for ids, start in prompts
    ]
    batch = Batcher(model, pairs)([0, 1])
    ours = model.unembedding(
        model.final_norm(final_residual(model, batch.segment, batch.clean)).to(model.dtype)
    )
    with _evaluating(model.hf):
        logits = model.hf(torch.tensor([text], device=model.device), use_cache=False).logits[0].float()
    theirs = torch.cat([logits[start : len(ids)] for ids, start in prompts])
    return float((ours - theirs).norm() / theirs.norm())


def load_model(
    model: str | Path | Any,
    tokenizer: Any = None,
    *,
    device: str | torch.device = "auto",
    dtype: str = "auto",
    revision: str | None = None,
) -> Model:
    """Load a hub id or a folder, or take a Hugging Face model that is already in memory.

    A model in memory keeps its device and dtype, is not changed, and needs `tokenizer` unless one can be
    loaded under the model's name. Code from the hub is never run, and only safetensors weights are read.

    Args:
        dtype: "float32", "bfloat16", or "auto" for bfloat16 from 3 billion weights up.
    """
    if dtype not in ("auto", *DTYPES):
        raise InputError(f"dtype is auto, float32 or bfloat16, not {dtype!r}.")
    if isinstance(model, str | Path):
        name = str(model)
        hf = _from_files(name, revision, choose_device(device), dtype)
    elif hasattr(model, "config"):
        hf, name = model, model.name_or_path or type(model).__name__
        if tokenizer is None and not model.name_or_path:
            raise InputError(f"This {name} has no name to find a tokenizer by. Pass `tokenizer`.")
    else:
        raise InputError(
            f"A model is a hub id, a folder or a Hugging Face model, not a {type(model).__name__}."
        )
    if hf.dtype not in _TOLERANCE:
        raise InputError(f"The model {name} is in {hf.dtype}. Convert it to float32 or bfloat16.")
    loaded = view(name, hf, load_tokenizer(name, revision) if tokenizer is None else tokenizer)
    if len(loaded.tokenizer) > len(loaded.embedding):
        raise InputError(
            f"The tokenizer has {len(loaded.tokenizer)} tokens, "
            f"and the model {name} only {len(loaded.embedding)}."
        )
    deviation = logit_deviation(loaded)
    if not deviation <= _TOLERANCE[loaded.dtype]:
        raise InputError(
            f"The model {name} is not supported: the engine's logits differ from Hugging Face's by "
            f"{deviation:.2g} of their norm. It may have hooks, adapters or layers that its family lacks; "
            "remove or merge them."
        )
    return loaded
