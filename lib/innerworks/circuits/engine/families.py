"""For each family of Hugging Face models, where its modules keep the weights that the engine needs."""

from collections.abc import Callable
from typing import Any

import torch

from innerworks.circuits.engine.model import Model
from innerworks.circuits.engine.pairs import MAX_PROMPT_TOKENS, default_first_token
from innerworks.circuits.engine.weights import Layer, Linear, Norm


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
"""By `model_type`: a function that gives the fields of `Model` in which families differ."""


def view(name: str, hf: Any, tokenizer: Any, first_token: bool = True) -> Model:
    """The engine's view of a Hugging Face model of a known family. `load_model` also checks it."""
    return Model(
        name=name,
        hf=hf,
        tokenizer=tokenizer,
        dtype=hf.dtype,
        heads=hf.config.num_attention_heads,
        embedding=hf.get_input_embeddings().weight.detach(),
        unembedding=Linear.of(hf.lm_head),
        max_tokens=min(MAX_PROMPT_TOKENS, hf.config.max_position_embeddings),
        first_token=default_first_token(tokenizer, hf.config)
        if first_token and tokenizer is not None
        else None,
        **FAMILIES[hf.config.model_type](hf),
    )
