"""Atomic, versioned tensor files in the safetensors format."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import safe_open, save_file
from torch import Tensor

from innerworks.core.files import atomic, reading
from innerworks.core.formats import content_of, header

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
