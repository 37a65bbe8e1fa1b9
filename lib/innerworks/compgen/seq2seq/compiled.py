"""What `compile=True` changes: steps become whole graphs over a few fixed shapes, which CUDA can replay."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch.nn import functional as F

from innerworks.compgen import messages
from innerworks.compgen.seq2seq.batches import Batch, rows_that_fit
from innerworks.compgen.seq2seq.vocabulary import PAD

T = TypeVar("T")

BACKEND = "inductor"
SHORTEST_BUCKET = 16
MOST_GRAPHS = 256
"""Of one function in a process, over all shapes and models. PyTorch's own limit of 8 would end a study."""


def whole(function: Callable[..., T], device: torch.device) -> Callable[..., T]:
    """The function as one graph for each shape. Models of one size share their graphs."""
    options: dict[str, Any] = {"deterministic": True, "triton.cudagraphs": device.type == "cuda"}
    graph = torch.compile(
        function,
        fullgraph=True,
        dynamic=False,
        backend=BACKEND,
        options=options if BACKEND == "inductor" else None,
    )

    @functools.wraps(function)
    def call(*arguments: Any) -> T:
        try:
            with (
                torch._dynamo.config.patch(recompile_limit=MOST_GRAPHS),
                torch._functorch.config.patch(backward_pass_autocast="off"),  # as in an eager step
            ):
                return graph(*arguments)
        except torch._dynamo.exc.ShortenTraceback as error:  # the class of every backend's failure
            raise messages.cannot_compile(error) from error

    return call


def in_bucket(batch: Batch, size: int) -> Batch:
    """Pad lengths up to powers of two, and rows up to a full batch of `size`. The loss stays as it is."""
    source, prefix = (
        max(SHORTEST_BUCKET, 1 << (tokens.shape[1] - 1).bit_length())
        for tokens in (batch.source, batch.prefix)
    )
    # The added rows have nothing to predict, but need a source, since attention must fall somewhere.
    added = max(0, rows_that_fit(size, max(source, prefix)) - len(batch.rows))
    sources = torch.cat([batch.source, batch.source[:1].expand(added, -1)])
    return replace(
        batch,
        source=F.pad(sources, (0, source - sources.shape[1]), value=PAD),
        target=F.pad(batch.target, (0, prefix - batch.prefix.shape[1], 0, added), value=PAD),
    )
