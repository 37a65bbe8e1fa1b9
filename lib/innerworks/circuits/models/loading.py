"""Load a model, and refuse it unless the engine reproduces its logits."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from innerworks.circuits.backends.base import Model
from innerworks.circuits.backends.native.families import view
from innerworks.circuits.models import checks as model_checks
from innerworks.circuits.models.errors import fetching
from innerworks.core.devices import choose_device
from innerworks.core.progress import without_bars

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
_BFLOAT16_FROM = 3e9  # weights


def load_tokenizer(name: str, revision: str | None = None) -> Any:
    """A model's tokenizer alone, without reading its weights."""
    from transformers import AutoTokenizer

    with fetching(name):
        tokenizer: Any = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    model_checks.require_vocabulary(name, tokenizer)
    return tokenizer


def _from_files(name: str, revision: str | None, device: torch.device, dtype: str) -> Any:
    """Check the family and the memory on the configuration alone, before gigabytes are downloaded."""
    from transformers import AutoConfig, AutoModelForCausalLM

    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    model_checks.require_no_adapter(name)
    with fetching(name):
        config = AutoConfig.from_pretrained(name, **options)
        model_checks.require_supported(name, config)
        with torch.device("meta"):
            empty = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    if dtype == "auto":
        dtype = "bfloat16" if empty.num_parameters() >= _BFLOAT16_FROM else "float32"
    model_checks.require_fit(view(name, empty.to(DTYPES[dtype]), None), device)

    with fetching(name), without_bars():
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            name,
            dtype=DTYPES[dtype],
            device_map=device,
            use_safetensors=True,
            output_loading_info=True,
            **options,
        )
    hf, info = loaded
    model_checks.require_all_weights(name, info["missing_keys"])
    return hf


def load_model(
    model: str | Path | Any,
    tokenizer: Any = None,
    *,
    device: str | torch.device = "auto",
    dtype: str = "auto",
    revision: str | None = None,
    first_token: bool = True,
) -> Model:
    """Load a hub id or a folder, or take a Hugging Face model that is already in memory.

    A model in memory keeps its device and dtype, is not changed, and needs `tokenizer` unless one can be
    loaded under the model's name. Code from the hub is never run, and only safetensors weights are read.

    Args:
        dtype: "float32", "bfloat16", or "auto" for bfloat16 from 3 billion weights up.
        first_token: Start every prompt with the tokenizer's BOS, else the model's, else EOS.
    """
    model_checks.require_arguments(model, tokenizer, dtype, ("auto", *DTYPES))
    loaded = load_unchecked(model, tokenizer, device, dtype, revision, first_token)
    model_checks.require_agreement(loaded)
    return loaded


def load_unchecked(
    model: str | Path | Any,
    tokenizer: Any,
    device: str | torch.device,
    dtype: str,
    revision: str | None,
    first_token: bool,
) -> Model:
    """`load_model` without comparing logits, for a model that has passed that comparison."""
    if isinstance(model, str | Path):
        name = str(model)
        hf = _from_files(name, revision, choose_device(device), dtype)
    else:
        hf, name = model, model.name_or_path or type(model).__name__
    model_checks.require_viewable(name, hf)
    return view(name, hf, load_tokenizer(name, revision) if tokenizer is None else tokenizer, first_token)


def as_it_is(model: Model) -> Model:
    """A new view of the Hugging Face model, which its owner may have trained, moved or hooked since loading.

    Every public function starts here, so that it analyses the model of that moment.
    """
    model_checks.require_loaded(model)
    model_checks.require_viewable(model.name, model.hf)
    return replace(view(model.name, model.hf, model.tokenizer), first_token=model.first_token)
