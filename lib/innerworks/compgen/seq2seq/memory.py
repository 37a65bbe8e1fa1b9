"""Refuse a model or a batch that cannot fit, before the allocator does. The counts are lower bounds."""

import torch

from innerworks.compgen import messages
from innerworks.compgen.seq2seq.model import Architecture
from innerworks.core.devices import total_memory


def layer_weights(shape: Architecture) -> int:
    """The numbers in the layers' matrices: a pair of layers has three attentions and two feed-forwards."""
    return shape.layers * (3 * 4 * shape.width**2 + 2 * 2 * shape.width * shape.feed_forward)


def least_bytes(shape: Architecture, copies: int, tokens: int) -> int:
    """Of so many float32 copies of the weights, and a step over so many tokens."""
    # For the backward pass a layer keeps, per token, at least eight vectors of the width and one of the
    # feed-forward, at two bytes a number or more.
    return 4 * copies * layer_weights(shape) + 2 * tokens * shape.layers * (
        8 * shape.width + shape.feed_forward
    )


def check_fits(shape: Architecture, device: torch.device, *, copies: int, tokens: int = 0) -> None:
    """Raise unless the device has `least_bytes`."""
    needed, room = least_bytes(shape, copies, tokens), total_memory(device)
    if needed > room:
        raise messages.too_large(shape.layers, shape.width, shape.feed_forward, tokens, needed, room)
