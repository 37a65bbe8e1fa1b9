"""Atomic, versioned tensor files in the safetensors format."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import safe_open, save_file
from torch import Tensor

from innerworks.pipeline.files import atomic, reading
from innerworks.pipeline.formats import content_of, header

# safetensors orders its metadata keys at random, so one key holds everything and the bytes repeat.
_METADATA_KEY = "innerworks"


def save_tensors(
    path: str | Path, kind: str, tensors: Mapping[str, Tensor], meta: Mapping[str, Any] | None = None
) -> None:
    """Write tensors from any device, with `meta` as JSON under a header of their kind and version."""
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    metadata = {_METADATA_KEY: json.dumps({**header(kind), **(meta or {})})}
    with atomic(path) as partial:
        try:
            save_file(copies, partial, metadata)
        except SafetensorError as error:
            raise OSError(str(error)) from error


def load_tensors(path: str | Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors, on the CPU, and the `meta` that was saved with them."""
    with reading(path, kind):
        try:
            with safe_open(path, framework="pt") as file:
                meta = json.loads(file.metadata()[_METADATA_KEY])
                # Clones, since the file is mapped into memory and may be replaced later.
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            raise ValueError(str(error)) from error
        content = content_of(path, kind, meta | {"tensors": tensors})
        return content.pop("tensors"), content


def tensor_hash(tensors: Mapping[str, Tensor]) -> str:
    """Tells weights apart by their names, shapes and bits. It is the same on every device.

    Only each row's sum, as integers, leaves the device, so even 8 billion weights take a moment. That notices
    any training or edit, but is no defence against a collision made on purpose.
    """
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        if tensor.is_meta or not tensor.numel():
            continue
        bits = torch.atleast_1d(tensor.detach()).contiguous().view(torch.uint8)
        if bits.dim() > 1 and bits.shape[-1] % 8 == 0 and bits.storage_offset() % 8 == 0:
            bits = bits.view(torch.int64).sum(-1)
        digest.update(bits.cpu().numpy().tobytes())
    return digest.hexdigest()
