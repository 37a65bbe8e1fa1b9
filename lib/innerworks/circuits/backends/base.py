"""A language model as the engine sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from innerworks.circuits import messages
from innerworks.circuits.backends.native.weights import Layer, Linear, Norm, soft_cap
from innerworks.circuits.graph import Graph
from innerworks.circuits.pairs import MAX_PROMPT_TOKENS, AlignedPair, Pair, align
from innerworks.circuits.scores import ModelId
from innerworks.core.fingerprint import fingerprint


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
    first_token: int | None = None
    """The id that goes before every prompt."""
    parallel: bool = False
    """Whether a block's attention and MLP read the same stream."""
    embedding_scale: float = 1.0
    logit_cap: float | None = None

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {self.graph.edges} edges, {self.dtype}, {self.device})"

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.embedding.device

    @cached_property
    def graph(self) -> Graph:
        """Its nodes and edges."""
        shared_norm = self.layers[0].after_attention is not None
        return Graph(len(self.layers), self.heads, self.embedding.shape[1], self.parallel, shared_norm)

    def logits(self, states: Tensor) -> Tensor:
        """In float32, from the stream after the final norm."""
        return soft_cap(self.unembedding(states.to(self.dtype)).float(), self.logit_cap)

    @cached_property
    def identity(self) -> ModelId:
        """What scores and circuits record of it. It is computed once, so ask `loading.as_it_is` for it."""
        first = "" if self.first_token is None else self.tokenizer.decode([self.first_token])
        weights = fingerprint(dict(self.hf.named_parameters()))[:16]
        return ModelId(self.name, weights, str(self.dtype).removeprefix("torch."), first)

    def align(self, pairs: Sequence[Pair | AlignedPair]) -> list[AlignedPair]:
        """The pairs as this model's tokens. Pairs that are tokens already pass unchanged."""
        if strangers := [pair for pair in pairs if not isinstance(pair, Pair | AlignedPair)]:
            raise messages.not_pairs(pairs if isinstance(pairs, str) else strangers[0])
        if pairs and all(isinstance(pair, AlignedPair) for pair in pairs):
            return list(pairs)  # type: ignore[arg-type]
        aligned = align(pairs, self.tokenizer, self.max_tokens, self.first_token)  # type: ignore[arg-type]
        largest = max(max(*p.clean, *p.corrupted, *p.correct, *p.incorrect) for p in aligned)
        if largest >= len(self.embedding):  # a tokenizer may have added tokens that the model never got
            raise messages.token_without_embedding(self.name, self.tokenizer, largest)
        return aligned
