"""One view of every supported family's weights. Nothing is copied or changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from innerworks.circuits.graph import Graph
from innerworks.circuits.pairs import MAX_PROMPT_TOKENS, AlignedPair, Pair, align
from innerworks.pipeline.errors import InputError
from innerworks.pipeline.kernels import linear


@dataclass(frozen=True)
class Linear:
    weight: Tensor
    """[out, in]"""
    bias: Tensor | None

    @classmethod
    def of(cls, module: Any, *, transposed: bool = False) -> "Linear":
        weight = module.weight.detach()
        return cls(weight.T if transposed else weight, None if module.bias is None else module.bias.detach())

    def __call__(self, x: Tensor) -> Tensor:
        """Computed in the dtype of `x`."""
        return linear(x, self.weight.to(x.dtype), None if self.bias is None else self.bias.to(x.dtype))


@dataclass(frozen=True)
class Norm:
    """LayerNorm if it has a bias, else RMSNorm. Always in float32."""

    weight: Tensor
    bias: Tensor | None
    eps: float

    @classmethod
    def of(cls, module: Any) -> "Norm":
        if isinstance(module, torch.nn.LayerNorm):
            return cls(module.weight.detach().float(), module.bias.detach().float(), module.eps)
        return cls(module.weight.detach().float(), None, module.variance_epsilon)

    def centre(self, x: Tensor) -> Tensor:
        return x if self.bias is None else x - x.mean(-1, keepdim=True)

    def scale(self, centred: Tensor) -> Tensor:
        """r, the reciprocal of the root mean square."""
        length = torch.linalg.vector_norm(centred, dim=-1, keepdim=True)
        return torch.rsqrt(length.square() / centred.shape[-1] + self.eps)

    def __call__(self, x: Tensor) -> Tensor:
        if self.bias is not None:
            return F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)
        if x.requires_grad:
            return _RmsNorm.apply(x, self.scale(x.detach()), self.weight)
        return (x * self.scale(x)).mul_(self.weight)


class _RmsNorm(torch.autograd.Function):
    """Keeps only x and r for the backward pass, which takes a third of autograd's passes over memory."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, r: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, r, weight)
        return (x * r).mul_(weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        x, r, weight = ctx.saved_tensors
        grad = (grad * weight).mul_(r)
        along = torch.linalg.vecdot(grad, x).unsqueeze(-1) * r.square()
        return grad.addcmul_(x, along, value=-1 / x.shape[-1]), None, None


@dataclass(frozen=True)
class Layer:
    attention_norm: Norm
    qkv: tuple[Linear, Linear, Linear]
    out: Linear
    scaling: float
    mlp_norm: Norm
    gate: Linear | None
    up: Linear
    down: Linear
    activation: Callable[[Tensor], Tensor]
    fused_qkv: Linear | None = None
    """Where q, k and v are views of one matrix, that matrix."""
    head_norms: tuple[Norm, Norm] | None = None
    """Of queries and of keys, before the rotation."""

    def mlp(self, residual: Tensor, dtype: torch.dtype) -> Tensor:
        x = self.mlp_norm(residual).to(dtype)
        hidden = (
            self.activation(self.up(x)) if self.gate is None else self.activation(self.gate(x)) * self.up(x)
        )
        return self.down(hidden).float()


@dataclass(frozen=True, repr=False)
class Model:
    """A causal language model. Weight products run in `dtype`; everything between them is float32."""

    name: str
    hf: Any
    tokenizer: Any
    dtype: torch.dtype
    heads: int
    kv_heads: int
    head_size: int
    embedding: Tensor
    layers: Sequence[Layer]
    final_norm: Norm
    unembedding: Linear
    positions: Tensor | None = None
    """Learned position embeddings."""
    rotary: Any = None
    max_tokens: int = MAX_PROMPT_TOKENS

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {self.graph.edges} edges, {self.dtype}, {self.device})"

    @property
    def device(self) -> torch.device:
        return self.embedding.device

    @cached_property
    def graph(self) -> Graph:
        return Graph(len(self.layers), self.heads, self.embedding.shape[1])

    def align(self, pairs: Sequence[Pair | AlignedPair]) -> list[AlignedPair]:
        if pairs and all(isinstance(pair, AlignedPair) for pair in pairs):
            return list(pairs)  # type: ignore[arg-type]
        return align(pairs, self.tokenizer, self.max_tokens)  # type: ignore[arg-type]


def _gpt2(hf: Any) -> dict[str, Any]:
    def layer(block: Any) -> Layer:
        fused = Linear.of(block.attn.c_attn, transposed=True)
        q, k, v = map(Linear, fused.weight.chunk(3), block.attn.c_attn.bias.detach().chunk(3))
        tanh_gelu = hf.config.activation_function == "gelu_new"  # the same function, in one kernel
        return Layer(
            attention_norm=Norm.of(block.ln_1),
            qkv=(q, k, v),
            fused_qkv=fused,
            out=Linear.of(block.attn.c_proj, transposed=True),
            scaling=block.attn.scaling,
            mlp_norm=Norm.of(block.ln_2),
            gate=None,
            up=Linear.of(block.mlp.c_fc, transposed=True),
            down=Linear.of(block.mlp.c_proj, transposed=True),
            activation=torch.nn.GELU("tanh") if tanh_gelu else block.mlp.act,
        )

    body = hf.transformer
    return {
        "layers": [layer(block) for block in body.h],
        "final_norm": Norm.of(body.ln_f),
        "positions": body.wpe.weight.detach(),
        "kv_heads": hf.config.n_head,
        "head_size": hf.config.n_embd // hf.config.n_head,
    }


def _llama(hf: Any) -> dict[str, Any]:
    def layer(block: Any) -> Layer:
        attention, mlp = block.self_attn, block.mlp
        has_norms = hasattr(attention, "q_norm")
        return Layer(
            attention_norm=Norm.of(block.input_layernorm),
            qkv=(Linear.of(attention.q_proj), Linear.of(attention.k_proj), Linear.of(attention.v_proj)),
            head_norms=(Norm.of(attention.q_norm), Norm.of(attention.k_norm)) if has_norms else None,
            out=Linear.of(attention.o_proj),
            scaling=attention.scaling,
            mlp_norm=Norm.of(block.post_attention_layernorm),
            gate=Linear.of(mlp.gate_proj),
            up=Linear.of(mlp.up_proj),
            down=Linear.of(mlp.down_proj),
            activation=mlp.act_fn,
        )

    body = hf.model
    return {
        "layers": [layer(block) for block in body.layers],
        "final_norm": Norm.of(body.norm),
        "rotary": body.rotary_emb,
        "kv_heads": hf.config.num_key_value_heads,
        "head_size": body.layers[0].self_attn.head_dim,
    }


FAMILIES: dict[str, Callable[[Any], dict[str, Any]]] = {
    "gpt2": _gpt2,
    "llama": _llama,
    "qwen2": _llama,
    "qwen3": _llama,
}


def require_supported(name: str, config: Any) -> None:
    """Refuse what the engine does not implement, above all what would only show on long prompts."""
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
    if config.model_type not in FAMILIES:
        problem = f"it is a {config.model_type!r} model"
    elif getattr(config, "quantization_config", None):
        problem = "it is quantized"
    elif "sliding_attention" in (getattr(config, "layer_types", None) or ()):
        problem = "it uses sliding-window attention"
    elif rope in ("dynamic", "longrope"):
        problem = f"its {rope} RoPE changes with the prompt's length"
    else:
        return
    raise InputError(
        f"The model {name} is not supported: {problem}. Choose a plain model of one of these families: "
        f"{', '.join(FAMILIES)}."
    )


def view(name: str, hf: Any, tokenizer: Any) -> Model:
    require_supported(name, hf.config)
    if getattr(hf, "lm_head", None) is None:
        raise InputError(f"The model {name} has no language-model head. Load it with AutoModelForCausalLM.")
    if len({weight.device for weight in hf.parameters()}) > 1:
        raise InputError(f"The model {name} is spread over several devices. Put it on one.")
    return Model(
        name=name,
        hf=hf,
        tokenizer=tokenizer,
        dtype=hf.dtype,
        heads=hf.config.num_attention_heads,
        embedding=hf.get_input_embeddings().weight.detach(),
        unembedding=Linear.of(hf.lm_head),
        max_tokens=min(MAX_PROMPT_TOKENS, hf.config.max_position_embeddings),
        **FAMILIES[hf.config.model_type](hf),
    )
