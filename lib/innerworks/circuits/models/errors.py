"""Name the cause, and its remedy, when a model or a tokenizer cannot be loaded."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from innerworks.core.errors import InputError

MERGE = "To use an adapter, merge it into its base model first, as with PEFT's `merge_and_unload()`."


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _remedy(name: str, error: BaseException) -> str:
    from huggingface_hub.errors import GatedRepoError, RemoteEntryNotFoundError, RevisionNotFoundError

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in _causes(error))

    text = str(error).strip() or repr(error)
    cause = f"The cause was: {text.splitlines()[0]}"
    login = "accept its licence on huggingface.co and log in with `hf auth login` or HF_TOKEN"
    if caused_by(MemoryError, torch.OutOfMemoryError) or re.search(
        "allocate memory|out of memory", text, re.I
    ):
        return "Memory ran out while it was read. Free the device, or use bfloat16 or a smaller model."
    if caused_by(GatedRepoError):
        return f"It is gated: {login}."
    if caused_by(RevisionNotFoundError):
        return "It has no such revision."
    if "trust_remote_code" in text:
        return "It needs its own code, which is never run. Choose a GPT-2, Llama, Qwen2 or Qwen3 model."
    if re.search(r"file named model\.safetensors", text):
        return (
            "It has no safetensors weights. Files such as pytorch_model.bin are pickles, which are never "
            "read. If you trust them, load the model with transformers, then call `save_pretrained`."
        )
    if Path(name).is_dir():
        return f"A folder needs config.json, safetensors weights and a tokenizer, all whole. {cause}"
    if caused_by(RemoteEntryNotFoundError):
        return f"The repository lacks a file of a whole model. {MERGE} {cause}"
    return (
        f"Give a preset, a hub id or a folder that holds a model. If it is gated or private, {login}. {cause}"
    )


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Name the model and the remedy, whichever of many error types the hub or a file parser raises."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The model {name} cannot be loaded. {_remedy(name, error)}") from error
