"""How much memory a batch needs, and so how the pairs are split over batches and workers."""

import ctypes
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch

from innerworks.circuits.engine.architecture import Model
from innerworks.circuits.pairs import AlignedPair
from innerworks.pipeline import workers
from innerworks.pipeline.devices import total_memory
from innerworks.pipeline.errors import InputError

logger = logging.getLogger(__name__)

T = TypeVar("T")

GIB = 2**30
SCORE_CHUNK = 48
"""Tokens whose per-head outputs exist at once while scores are formed."""
_USABLE = 0.85  # of a device's memory; the rest is for the runtime and fragmentation
_FASTEST_TOKENS = {"cpu": 512, "cuda": 8192}  # larger batches are no faster, and lose more work to a crash
_CPU_MINUTE = 2e11  # weights times tokens that one thread attributes in about a minute


def weight_bytes(model: Model) -> int:
    return sum(weight.numel() * weight.element_size() for weight in model.hf.parameters())


def batch_bytes(model: Model, pairs: Sequence[AlignedPair], shared: int, steps: int | None) -> int:
    """The peak beyond the weights: of attribution with this many steps, or of patching if that is None."""
    graph, size = model.graph, model.dtype.itemsize
    width, inner, hidden = graph.width, model.heads * model.head_size, len(model.layers[0].up.weight)
    lengths = [len(pair.clean) - pair.start for pair in pairs]
    tokens, padded = sum(lengths), len(pairs) * max(lengths)
    own = max(pair.start for pair in pairs) - shared
    keys = own + max(lengths)
    cached = graph.layers * 8 * model.kv_heads * model.head_size * (shared + len(pairs) * own)
    pattern = 4 * model.heads * padded * (shared + keys)
    attention = pattern + 4 * inner * (padded + 2 * (len(pairs) * keys + shared))
    prefixes = 12 * model.heads * (shared**2 + len(pairs) * own * (shared + own))
    prefixes += (shared + len(pairs) * own) * (3 * hidden * size + 48 * inner)
    vocabulary = 16 * len(pairs) * len(model.unembedding.weight)
    per_source = len(graph.sources) * width

    if steps is None:
        base = graph.layers * tokens * 4 * (3 * width + 4 * inner)
        reads = tokens * model.heads * width * (8 + 4 * size) + 8 * inner * width
        peak = base + tokens * per_source * size + reads + 3 * attention
    else:
        sums = graph.layers * tokens * 4 * ((2 + steps) * width + 4 * inner)
        recorded = 4 * (4 * width + 6 * inner) + 3 * hidden * size
        passes = graph.layers * (tokens * recorded + attention) + 2 * pattern + 3 * tokens * hidden * size
        scoring = 4 * SCORE_CHUNK * (per_source + 6 * model.heads * width) + 8 * inner * width
        peak = sums + max(passes, scoring)
    return cached + max(prefixes, peak + vocabulary) + 4 * graph.edges * 16


def require_room(name: str, needed: int, device: torch.device, what: str) -> None:
    if device.type != "meta" and needed > _USABLE * total_memory(device):
        raise InputError(
            f"The model {name} needs a device with {needed / _USABLE / GIB:.1f} GiB for {what}, and {device} "
            f"has {total_memory(device) / GIB:.1f} GiB. Use bfloat16, shorter prompts, a smaller model or a "
            "larger device."
        )


def plan_batches(
    model: Model, pairs: Sequence[AlignedPair], shared: int, steps: int | None, batch_size: int | None
) -> list[list[int]]:
    """This worker's batches, as indices of pairs. Pairs of like length go together."""
    if batch_size is not None and batch_size < 1:
        raise InputError(f"batch_size must be at least 1, not {batch_size}.")
    lengths = [len(pair.clean) - pair.start for pair in pairs]
    mine = sorted(range(len(pairs)), key=lengths.__getitem__)[workers.rank() :: workers.count()]
    weights = weight_bytes(model)

    def needed(batch: Sequence[int]) -> int:
        return weights + batch_bytes(model, [pairs[index] for index in batch], shared, steps)

    hardest = {max(range(len(pairs)), key=key) for key in (lengths.__getitem__, lambda i: pairs[i].start)}
    require_room(model.name, max(needed([i]) for i in hardest), model.device, "one pair of this length")
    if batch_size is not None:
        return [mine[i : i + batch_size] for i in range(0, len(mine), batch_size)]

    room = _USABLE * total_memory(model.device)
    most = _FASTEST_TOKENS.get(model.device.type, _FASTEST_TOKENS["cuda"])
    if model.device.type == "cpu" and steps is not None:  # attribution is only saved between batches
        most = max(1, min(most, int(_CPU_MINUTE * torch.get_num_threads() * model.dtype.itemsize / weights)))
    total = sum(lengths[index] for index in mine)
    target = total / max(1, -(-total // most))  # equal parts, so that no small batch is left over
    batches: list[list[int]] = []
    tokens = 0
    for index in mine:
        if not batches or tokens >= target or needed([*batches[-1], index]) > room:
            batches.append([])
            tokens = 0
        batches[-1].append(index)
        tokens += lengths[index]
    return batches


def halving(work: Callable[[list[int]], T], batch: list[int]) -> Iterator[T]:
    """Yield `work(batch)`, or, if that runs out of memory, the results of its halves."""
    try:
        result = work(batch)
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "can't allocate memory" not in str(error):
            raise
    else:
        yield result
        return
    # Outside the handler, whose traceback would keep the failed batch's tensors alive.
    if len(batch) == 1:
        raise InputError(
            "Out of memory with a single pair. Free the device, or use bfloat16 or a larger one."
        )
    logger.warning("Out of memory with %d pairs; trying half as many.", len(batch))
    torch.cuda.empty_cache()
    for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
        yield from halving(work, half)


def release_freed_memory() -> None:
    """Return glibc's free pages. Each circuit has its own shapes, so the heap fragments from task to task."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
