"""A check of the engine: EAP-IG once more, the slow and plain way, through TransformerLens hooks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from innerworks.circuits.engine.architecture import Model
from innerworks.circuits.engine.attribution import attribute
from innerworks.circuits.graph import Graph
from innerworks.circuits.pairs import AlignedPair, Pair

# Of the scores' norm. In bfloat16 both sides round, and TransformerLens also rounds the residual stream.
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 0.25}


def bridge(model: Model) -> Any:
    """Wrap the Hugging Face model, which is changed in place, with a hook on every edge's ends."""
    from transformer_lens.model_bridge import TransformerBridge

    hooked = TransformerBridge.boot_transformers(model.name, hf_model=model.hf, tokenizer=model.tokenizer)
    hooked.set_use_attn_result(True)
    hooked.set_use_split_qkv_input(True)
    hooked.set_use_hook_mlp_in(True)
    return hooked.eval().requires_grad_(False)


def hook_names(layers: int) -> tuple[list[str], list[str]]:
    """Of the sources and of the destinations, in the graph's order."""
    sources, destinations = ["blocks.0.hook_in"], []
    for block in (f"blocks.{layer}" for layer in range(layers)):
        sources += [f"{block}.attn.hook_result", f"{block}.mlp.hook_out"]
        destinations += [*(f"{block}.attn.hook_{kind}_input" for kind in "qkv"), f"{block}.hook_mlp_in"]
    return sources, [*destinations, f"blocks.{layers - 1}.hook_out"]


def _per_node(x: Tensor) -> Tensor:
    """[1, positions, (heads,) width] -> [nodes, positions x width]"""
    return (x[0].transpose(0, 1) if x.dim() == 4 else x).flatten(1).float()


def hooked_scores(hooked: Any, graph: Graph, pair: AlignedPair, steps: int) -> list[NDArray]:
    """Per destination hook [nodes, sources]. The hooks have one k and v input per key-value head."""
    sources, destinations = hook_names(graph.layers)

    def run(
        tokens: Sequence[int], names: list[str], embeddings: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        seen: dict[str, Tensor] = {}

        def keep(name: str) -> Callable[..., Tensor]:
            return lambda x, hook: seen.setdefault(name, x.view_as(x))

        hooks: list[tuple[str, Callable[..., Tensor]]] = [(name, keep(name)) for name in names]
        if embeddings is not None:
            hooks.append((sources[0], lambda x, hook: embeddings))
        logits = hooked.run_with_hooks(torch.tensor([tokens], device=hooked.cfg.device), fwd_hooks=hooks)[
            0, -1
        ]
        values = logits.float() if len(pair.correct + pair.incorrect) == 2 else logits.float().softmax(-1)
        return values[list(pair.correct)].sum() - values[list(pair.incorrect)].sum(), [seen[n] for n in names]

    with torch.no_grad():
        clean, corrupted = run(pair.clean, sources)[1], run(pair.corrupted, sources)[1]
    gradients: list[Any] = [0] * len(destinations)
    for k in range(steps):
        embeddings = torch.lerp(corrupted[0], clean[0], k / steps).requires_grad_()
        metric, inputs = run(pair.clean, destinations, embeddings)
        for place, gradient in enumerate(torch.autograd.grad(metric, inputs)):
            gradients[place] += _per_node(gradient) / steps
    changes = torch.cat([_per_node(x) - _per_node(y) for x, y in zip(clean, corrupted, strict=True)])
    readable = [
        graph.sources_before(place // 4) + (graph.heads if place % 4 == 3 else 0)
        for place in range(len(gradients))
    ]
    return [(g @ changes[:count].T).cpu().numpy() for g, count in zip(gradients, readable, strict=True)]


def deviation(model: Model, pairs: Sequence[Pair | AlignedPair], steps: int = 5) -> dict[str, Any]:
    """How far the engine's scores are from the hooks'. Afterwards `model.hf` is TransformerLens's."""
    graph, aligned = model.graph, model.align(pairs)
    values = np.mean([attribute(model, [pair], steps).values for pair in aligned], axis=0)
    blocks = []
    for layer in range(graph.layers):
        into_heads, into_mlp = graph.split(values, layer)
        blocks += [*np.split(into_heads, 3), into_mlp[None]]
    blocks.append(graph.into_logits(values)[None])

    hooked = bridge(model)
    per_pair = [hooked_scores(hooked, graph, pair, steps) for pair in aligned]
    expected = [np.mean(block, axis=0) for block in zip(*per_pair, strict=True)]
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
