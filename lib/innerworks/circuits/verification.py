"""A check of the engine: EAP-IG once more, the slow and plain way, through TransformerLens hooks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from innerworks.circuits.engine.attribution import attribute
from innerworks.circuits.engine.block import ATTENTION, INPUT, LOGITS, MLP
from innerworks.circuits.engine.graph import Graph
from innerworks.circuits.engine.metrics import LOGIT_DIFF, Metric, choose_metric
from innerworks.circuits.engine.model import Model
from innerworks.circuits.engine.pairs import AlignedPair, Pair

# Of the scores' norm. In bfloat16 both sides round, and TransformerLens also rounds the residual stream.
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.25}

_OUTPUT_HOOKS = {
    INPUT: "blocks.0.hook_in",
    ATTENTION: "blocks.{layer}.attn.hook_result",
    MLP: "blocks.{layer}.mlp.hook_out",
}
_INPUT_HOOKS = {
    ATTENTION: "blocks.{layer}.attn.hook_{kind}_input",
    MLP: "blocks.{layer}.hook_mlp_in",
    LOGITS: "blocks.{last}.hook_out",
}


def bridge(model: Model) -> Any:
    """Wrap the Hugging Face model, which is changed in place, with a hook on every edge's ends."""
    from transformer_lens.model_bridge import TransformerBridge

    hooked = TransformerBridge.boot_transformers(model.name, hf_model=model.hf, tokenizer=model.tokenizer)
    hooked.set_use_attn_result(True)
    hooked.set_use_split_qkv_input(True)
    hooked.set_use_hook_mlp_in(True)
    return hooked.eval().requires_grad_(False)


def hook_names(graph: Graph) -> tuple[list[str], list[str]]:
    """Of each place's output, and of each kind of input of each place, in the graph's order."""
    last = graph.layers - 1
    sources = [_OUTPUT_HOOKS[place.role].format(layer=place.layer) for place in graph.places[:-1]]
    destinations = [
        _INPUT_HOOKS[place.role].format(layer=place.layer, kind=kind, last=last)
        for place in graph.places
        for kind in place.role.inputs
    ]
    return sources, destinations


def _per_node(x: Tensor) -> Tensor:
    """[1, positions, (heads,) width] -> [nodes, positions x width]"""
    return (x[0].transpose(0, 1) if x.dim() == 4 else x).flatten(1).float()


def hooked_scores(hooked: Any, graph: Graph, pair: AlignedPair, steps: int, metric: Metric) -> list[NDArray]:
    """Per destination hook [nodes, sources]. The hooks have one k and v input per key-value head."""
    sources, destinations = hook_names(graph)

    def run(
        tokens: Sequence[int], names: list[str], embeddings: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        seen: dict[str, Tensor] = {}

        def keep(name: str) -> Callable[..., Tensor]:
            # An alias, so that its gradient is this hook's alone where several hooks see one tensor.
            return lambda x, hook: seen.setdefault(name, x.view_as(x))

        hooks: list[tuple[str, Callable[..., Tensor]]] = [(name, keep(name)) for name in names]
        if embeddings is not None:
            hooks.append((sources[0], lambda x, hook: embeddings))
        prompt = torch.tensor([tokens], device=hooked.cfg.device)
        logits = hooked.run_with_hooks(prompt, fwd_hooks=hooks)[0, -1].float()
        values = logits if metric is LOGIT_DIFF else logits.softmax(-1)
        return values[list(pair.correct)].sum() - values[list(pair.incorrect)].sum(), [seen[n] for n in names]

    with torch.no_grad():
        clean, corrupted = run(pair.clean, sources)[1], run(pair.corrupted, sources)[1]
    gradients: list[Any] = [0] * len(destinations)
    for k in range(steps):
        embeddings = torch.lerp(corrupted[0], clean[0], k / steps).requires_grad_()
        value, inputs = run(pair.clean, destinations, embeddings)
        for place, gradient in enumerate(torch.autograd.grad(value, inputs)):
            gradients[place] += _per_node(gradient) / steps
    changes = torch.cat([_per_node(x) - _per_node(y) for x, y in zip(clean, corrupted, strict=True)])
    readable = [place.reads for place in graph.places for _ in place.role.inputs]
    return [(g @ changes[:count].T).cpu().numpy() for g, count in zip(gradients, readable, strict=True)]


def deviation(
    model: Model, pairs: Sequence[Pair | AlignedPair], steps: int = 5, metric: Metric | None = None
) -> dict[str, Any]:
    """How far the engine's scores are from the hooks'. Afterwards `model.hf` is TransformerLens's."""
    graph, aligned = model.graph, model.align(pairs)
    metric = choose_metric(aligned, metric)
    values = np.mean([attribute(model, [pair], steps, metric=metric).values for pair in aligned], axis=0)
    blocks = [part for p in graph.places[1:] for part in np.split(p.into(values), len(p.role.inputs))]

    hooked = bridge(model)
    per_pair = [hooked_scores(hooked, graph, pair, steps, metric) for pair in aligned]
    expected = [np.mean(block, axis=0) for block in zip(*per_pair, strict=True)]
    # Sum our k and v scores over each group of query heads, which the hooks cannot tell apart.
    grouped = [a.reshape(len(b), -1, a.shape[1]).sum(axis=1) for a, b in zip(blocks, expected, strict=True)]
    ours, theirs = (np.concatenate([block.ravel() for block in side]) for side in (grouped, expected))
    relative = float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
    return {
        "pairs": len(aligned),
        "scores": len(theirs),
        "largest_score": float(np.abs(theirs).max()),
        "largest_deviation": float(np.abs(ours - theirs).max()),
        "relative_deviation": relative,
        "tolerance": _TOLERANCE[model.dtype],
        "agrees": relative <= _TOLERANCE[model.dtype],
    }
