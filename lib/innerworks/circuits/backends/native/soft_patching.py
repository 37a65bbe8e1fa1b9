"""Equation 4 with a weight between 0 and 1 on each edge, and the gradient at those weights.

A destination's input is the base run's residual plus the weighted changes of its sources. Autograd sees one
sublayer at a time. The sums between sublayers are differentiated here, so that the sources' changes exist
once, and not once for each sublayer that reads them.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from innerworks.circuits.backends.native.batch import Batch
from innerworks.circuits.backends.native.forward import Trace, sublayer_at
from innerworks.circuits.graph import LOGITS
from innerworks.core.kernels import linear


@torch.no_grad()
def loss_and_gradient(
    batch: Batch, base: Trace, weights: Tensor, loss: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """`loss` of the pairs' metrics [B] under these weights [edges], and its gradient at them."""
    model, graph = batch.model, batch.model.graph
    changes = batch.clean.new_empty(len(graph.sources), batch.clean.numel(), dtype=model.dtype)
    kept = weights.to(model.dtype)
    changes[0] = (batch.clean - base.embeddings).flatten()
    passes = []
    for place in graph.places[1:]:
        shift = linear(place.into(kept), changes[: place.reads].T).float()
        shift = shift.view(-1, *batch.clean.shape).requires_grad_()
        with torch.enable_grad():
            if place.role is LOGITS:
                result = loss(batch.measure(base.final + shift[0]))
            else:
                result = sublayer_at(model, place).respond(batch.segment, base[place], shift).flatten(1)
        if place.role is not LOGITS:
            changes[place.nodes] = result
        passes.append((place, shift, result))

    value, gradient, at_sources = result.detach(), torch.empty_like(weights), torch.zeros_like(changes)
    while passes:
        place, shift, result = passes.pop()
        at_result = None if place.role is LOGITS else at_sources[place.nodes].float()
        at_inputs = torch.autograd.grad(result, shift, at_result)[0].flatten(1).to(model.dtype)
        place.into(gradient).copy_(linear(at_inputs, changes[: place.reads]))
        at_sources[: place.reads].addmm_(place.into(kept).T, at_inputs)
    return value, gradient
