"""One fingerprint for a piece of work, so that unfinished work is taken up only by the very same work.

Tensors count by their bytes, and functions by their source and the values that they refer to.
"""

import json
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import xxhash

# This package counts as installed wherever it lies: DVC watches its code.
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))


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
        flat = value.detach().to_dense().contiguous().as_strided((value.numel(),), (1,))
        data = b"" if value.is_meta else flat.cpu().view(torch.uint8).numpy()
        return [str(value.dtype), list(value.shape), xxhash.xxh3_128_hexdigest(data)]
    if isinstance(value, Mapping):
        return sorted(([repr(key), describe(item)] for key, item in value.items()), key=lambda pair: pair[0])
    if isinstance(value, list | tuple):  # a named tuple may have methods
        return list(map(describe, (type(value), *value) if hasattr(value, "_fields") else value))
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
    elif isinstance(value, CellType):
        with suppress(ValueError):  # the variable may have no value yet
            yield value.cell_contents
    elif isinstance(value, CodeType):  # unlike the text, this is what runs even after its file was edited
        yield from (value.co_code.hex(), value.co_consts, value.co_names, value.co_varnames)
    elif isinstance(value, FunctionType):
        yield from (value.__qualname__, value.__closure__)
        if not _is_installed(value.__code__.co_filename):
            yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
            yield _named(set(_names_in(value.__code__)), value.__globals__)
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, type):
        yield value.__qualname__
        for base in filter(_is_own, value.__mro__):
            yield {name: part for name, part in vars(base).items() if callable(part) or name[:2] != "__"}
    elif hasattr(value, "__array__"):
        yield value.__array__().tolist()
    elif _is_own(type(value)) and hasattr(value, "__dict__"):
        yield from (type(value), vars(value))
    else:
        yield from (type(value), re.sub(r" at 0x[0-9a-f]+", "", repr(value)))
        yield value.state_dict() if hasattr(value, "state_dict") else None
        # A library's object may wrap the user's function, as `functools.cache` does.
        yield {name: x for name, x in getattr(value, "__dict__", {}).items() if isinstance(x, FunctionType)}


def _named(names: set[str], scope: Mapping[str, Any], inside: tuple[ModuleType, ...] = ()) -> dict[str, Any]:
    """The values of these names in a scope, and in those modules of the user's own that they lead to."""
    found = {name: scope[name] for name in names if name in scope}
    for name, value in found.items():
        if isinstance(value, ModuleType) and value not in inside and _is_own(value):
            found[name] = _named(names, vars(value), (*inside, value))
    return found


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_installed(file: str) -> bool:
    return file.startswith(_LIBRARY_FOLDERS) or bool(re.search(r"(site|dist)-packages", file))


def _is_own(thing: type | ModuleType) -> bool:
    """Whether the user wrote this class or module: it is neither built in nor of an installed library."""
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name.partition(".")[0] not in sys.stdlib_module_names and not _is_installed(file)
