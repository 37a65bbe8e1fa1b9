"""One fingerprint for a piece of work, so that unfinished work is taken up only by the very same work.

Tensors count by their bytes, and functions by their source and the values that they refer to.
"""

import json
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import xxhash

# This package counts as installed wherever it lies: DVC watches its code.
_LIBRARY_FOLDERS = (
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[1]),
)


def fingerprint(*facts: object) -> str:
    """A hash of plain values, containers, tensors, arrays and functions. It is the same on every device.

    A function's fingerprint covers its code, its defaults, and the variables and helpers that it names. It
    does not cover files that the function reads, or the code of installed libraries.
    """
    return xxhash.xxh3_128_hexdigest(json.dumps(_described(facts, ())).encode())


def _described(value: Any, within: tuple[int, ...]) -> Any:
    """The value as JSON can hold it. `within` has the ids of what contains it, which ends a cycle."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if id(value) in within:
        return "cycle"
    describe = partial(_described, within=(*within, id(value)))
    torch = sys.modules.get("torch")  # without it there are no tensors, and importing it takes seconds
    if torch and isinstance(value, torch.Tensor):
        data = b"" if value.is_meta else value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
        return [str(value.dtype), list(value.shape), xxhash.xxh3_128_hexdigest(data)]
    if isinstance(value, Mapping):
        return sorted(([repr(key), describe(item)] for key, item in value.items()), key=lambda pair: pair[0])
    if isinstance(value, list | tuple):
        return list(map(describe, value))
    if isinstance(value, set | frozenset):
        return sorted(map(json.dumps, map(describe, value)))
    return list(map(describe, _parts(value)))


def _parts(value: Any) -> Iterator[Any]:
    """What a function, a module or any other object is made of."""
    if isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, property | staticmethod | classmethod):
        yield value.fget if isinstance(value, property) else value.__func__
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, CodeType):  # unlike the text, this is what runs even after its file was edited
        yield from (value.co_code.hex(), value.co_consts, value.co_names, value.co_varnames)
    elif isinstance(value, FunctionType):
        yield from (value.__qualname__, [cell.cell_contents for cell in value.__closure__ or ()])
        if not _is_installed(value.__code__.co_filename):
            names = sorted(set(_names_in(value.__code__)) & value.__globals__.keys())
            yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
            yield {name: value.__globals__[name] for name in names}
    elif isinstance(value, ModuleType):
        file = getattr(value, "__file__", None)
        yield Path(file).read_bytes().hex() if file and not _is_installed(file) else value.__name__
    elif isinstance(value, type):
        yield value.__qualname__
        for base in filter(_is_own_class, value.__mro__):
            yield {name: part for name, part in vars(base).items() if callable(part) or name[:1] != "_"}
    elif hasattr(value, "__array__"):
        yield value.__array__().tolist()
    elif _is_own_class(type(value)) and hasattr(value, "__dict__"):
        yield from (type(value), vars(value))
    else:
        yield re.sub(r" at 0x[0-9a-f]+", "", repr(value))
        yield value.state_dict() if hasattr(value, "state_dict") else None


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_installed(file: str) -> bool:
    return file.startswith(_LIBRARY_FOLDERS)


def _is_own_class(kind: type) -> bool:
    """Whether the user wrote it: it is neither built in nor part of an installed library."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return kind.__module__.partition(".")[0] not in sys.stdlib_module_names and not _is_installed(file)
