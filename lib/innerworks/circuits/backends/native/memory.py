"""How much memory a batch needs, and so how the pairs are split over batches and workers."""

from collections.abc import Sequence
from itertools import chain
from typing import Literal

import torch

from innerworks.circuits import messages
from innerworks.circuits.backends.base import Model
from innerworks.circuits.graph import Graph, Place
from innerworks.circuits.pairs import AlignedPair
from innerworks.core import workers
from innerworks.core.devices import total_memory

Work = int | None | Literal["midpoint", "learn", "exact"]
"""Attribution with so many steps or by midpoints, patching (None), learning, or single edges' effects."""

SCORE_CHUNK = 48
"""Tokens whose per-head outputs exist at once while scores are formed."""
_SCORE_ROWS = 150  # destinations; a product with far fewer spends its time on reading the sources
_USABLE = 0.85  # of a device's memory; the rest is for the runtime and fragmentation
_FASTEST_TOKENS = {"cpu": 800, "cuda": 8192}  # larger batches are no faster, and lose more work to a crash
# Weights times tokens that one thread attributes in about four minutes. A crash loses that much, but with
# fewer tokens a large model's products spend their time on reading its weights.
_CPU_BATCH = 8e11


def score_groups(graph: Graph) -> list[list[Place]]:
    """The sublayers whose scores are formed in one product: of whole layers, but of an eighth at most."""
    per_layer = sum(place.destinations for place in graph.blocks[0])
    layers = max(1, min(_SCORE_ROWS // per_layer, graph.layers // 8))
    return [list(chain(*graph.blocks[i : i + layers])) for i in range(0, graph.layers, layers)]


def weight_bytes(model: Model) -> int:
    """The size of the model's weights, counting tied ones once."""
    return sum(weight.numel() * weight.element_size() for weight in model.hf.parameters())


def batch_bytes(model: Model, pairs: Sequence[AlignedPair], shared: int, work: Work) -> int:
    """The peak beyond the weights.

    It counts the large tensors, at 4 bytes a float32 value and `size` for one in the weights' type. A test
    holds it between the measured peak and 2.5 times that.
    """
    graph, size = model.graph, model.dtype.itemsize
    width, inner, hidden = graph.width, model.heads * model.head_size, len(model.layers[0].up.weight)
    lengths = [len(pair.clean) - pair.start for pair in pairs]
    tokens, padded = sum(lengths), len(pairs) * max(lengths)
    own = max(pair.start for pair in pairs) - shared  # the longest prefix of a pair's own
    keys = own + max(lengths)
    prefix_tokens = shared + len(pairs) * own

    # Held throughout: the prefixes' keys and values, and some sixteen arrays with a value per edge.
    cached = graph.layers * 2 * 4 * model.kv_heads * model.head_size * prefix_tokens
    per_edge = 16 * 4 * graph.edges
    # Running the prefixes, before all else: three copies of a layer's pattern, the MLP's three hidden
    # tensors, and a dozen in head space.
    prefixes = 3 * 4 * model.heads * (shared**2 + len(pairs) * own * (shared + own))
    prefixes += prefix_tokens * (3 * hidden * size + 12 * 4 * inner)
    # One layer's attention: its pattern, the padded queries, and keys and values for every query head.
    pattern = 4 * model.heads * padded * (shared + keys)
    attention = pattern + 4 * inner * (padded + 2 * (len(pairs) * keys + shared))
    # A metric over the whole vocabulary: logits, probabilities, and the gradients of both.
    vocabulary = 4 * 4 * len(pairs) * len(model.unembedding.weight)
    # Every source at the stream's width, per token; and two float32 copies of a projection.
    sources, projections = len(graph.sources) * width, 2 * 4 * inner * width

    # A run keeps, per layer, two streams and the MLP's output, and q, k, v and the heads' outputs.
    run = graph.layers * tokens * 4 * (3 * width + 4 * inner)

    if work is None:
        # One layer's shifted inputs, head by head, before and after the norm.
        shifted = tokens * model.heads * width * (2 * 4 + 4 * size)
        peak = run + tokens * sources * size + shifted + projections + 3 * attention
    elif work == "exact":
        # Both runs, one layer's heads at the stream's width, and a float32 copy of the largest matrix.
        # That is the unembedding only where sets of answers call for probabilities.
        has_sets = any(len(pair.correct) + len(pair.incorrect) > 2 for pair in pairs)
        largest = max(hidden * width, model.embedding.numel() * has_sets)
        widened = 4 * largest * (model.embedding.dtype != torch.float32)
        peak = 2 * run + 4 * tokens * (model.heads * width + 3 * hidden) + widened + 3 * attention
    elif work == "learn":
        # Each head's three inputs, as shifted and as the norm keeps them, and what attention and MLP keep.
        recorded = 4 * (2 * 3 * model.heads * width + 4 * width + 6 * inner) + 3 * hidden * size
        # The sources' changes, as written and as gathered, and their gradients; one layer's gradients again.
        spread = 4 * tokens * (3 * sources + 4 * 3 * model.heads * width)
        peak = run + graph.layers * (tokens * recorded + attention) + spread + 2 * pattern
    else:
        steps = 1 if work == "midpoint" else work
        # The sums keep, per layer, the MLP's change and gradient, a stream for each step, and in head space
        # the heads' change and the gradients of q, k and v.
        sums = graph.layers * tokens * 4 * ((2 + steps) * width + 4 * inner)
        # What a run and its backward pass keep, per layer and token; then what one layer needs on top.
        recorded = 4 * (4 * width + 6 * inner) + 3 * hidden * size
        passes = graph.layers * (tokens * recorded + attention) + 2 * pattern + 3 * tokens * hidden * size
        if work == "midpoint":  # a slope for each hidden value, and the corrupted run's operands
            passes += graph.layers * (tokens * hidden * size + attention) + 6 * 4 * tokens * hidden
        # After the last run: a chunk of every source, of a group's destinations, and of a layer's again.
        rows = sum(place.destinations for place in score_groups(graph)[0]) + 3 * model.heads
        scoring = 4 * SCORE_CHUNK * (sources + rows * width) + projections
        peak = sums + max(passes, scoring)
    return cached + per_edge + max(prefixes, peak + vocabulary)


def runs_to_keep(model: Model, batches: Sequence[Sequence[AlignedPair]], shared: int) -> int:
    """How many of these batches can keep their prefixes and a run, in half the memory left over."""
    if not batches:
        return 0
    graph, inner = model.graph, model.heads * model.head_size
    tokens = max(len(batch) * max(len(pair.clean) - shared for pair in batch) for batch in batches)
    # A metric may keep each pair's whole distribution.
    each = 4 * (
        graph.layers * tokens * (3 * graph.width + 4 * inner) + max(map(len, batches)) * len(model.embedding)
    )
    busy = weight_bytes(model) + max(batch_bytes(model, batch, shared, "learn") for batch in batches)
    return int((_USABLE * total_memory(model.device) - busy) / 2 / each)


def require_room(name: str, needed: int, device: torch.device, what: str) -> None:
    """Refuse work of this many bytes if the device cannot hold it."""
    if device.type != "meta" and needed > _USABLE * total_memory(device):
        raise messages.no_room(name, what, needed / _USABLE, device, total_memory(device))


def plan_batches(
    model: Model, pairs: Sequence[AlignedPair], shared: int, work: Work, batch_size: int | None
) -> list[list[int]]:
    """This worker's batches, as indices of pairs. Pairs of like length go together."""
    if batch_size is not None and batch_size < 1:
        raise messages.too_few(batch_size=batch_size)
    lengths = [len(pair.clean) - pair.start for pair in pairs]
    mine = sorted(range(len(pairs)), key=lengths.__getitem__)[workers.rank() :: workers.count()]
    weights = weight_bytes(model)

    def needed(batch: Sequence[int]) -> int:
        return weights + batch_bytes(model, [pairs[index] for index in batch], shared, work)

    # The pair with the most tokens to run twice, and the one with the longest prefix.
    hardest = {max(range(len(pairs)), key=key) for key in (lengths.__getitem__, lambda i: pairs[i].start)}
    require_room(model.name, max(needed([i]) for i in hardest), model.device, messages.ONE_PAIR)
    if batch_size is not None:
        return [mine[i : i + batch_size] for i in range(0, len(mine), batch_size)]

    room = _USABLE * total_memory(model.device)
    most = _FASTEST_TOKENS.get(model.device.type, _FASTEST_TOKENS["cuda"])
    # Patching is saved within a batch too, and other work only between batches.
    if model.device.type == "cpu" and work not in (None, "exact"):
        most = max(1, min(most, int(_CPU_BATCH * torch.get_num_threads() * model.dtype.itemsize / weights)))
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
