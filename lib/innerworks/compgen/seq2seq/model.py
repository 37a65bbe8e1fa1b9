"""The encoder-decoder Transformer: post-norm, ReLU, sinusoidal positions, untied embeddings.

It computes what `torch.nn.Transformer` does, but in plain sublayers. The stock encoder layer has a fused
inference path that skips its submodules, and with them any mask or eraser placed there.

Shapes: B sentences, S source tokens, T target tokens, D width, H heads.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from innerworks.compgen import messages
from innerworks.compgen.seq2seq.noise import NO_DROPOUT, Noise
from innerworks.compgen.seq2seq.vocabulary import END, PAD, START, Vocabulary
from innerworks.core import kernels
from innerworks.core.tensors import load_tensors, save_tensors

Eraser = Callable[[Tensor], Tensor]
Cache = dict[nn.Module, tuple[Tensor, Tensor]]
"""The keys and values, each [B, H, tokens, D / H], that each attention sublayer has computed so far."""


@dataclass(frozen=True)
class Architecture:
    """A model's sizes, by default the paper's. `layers` is per stack."""

    layers: int = 3
    heads: int = 4
    width: int = 512
    feed_forward: int = 2048
    embedding_std: float = 0.5
    embedding_init: Literal["normal", "xavier"] = "normal"
    """The authors' `xavier` ignores `embedding_std`, and is so small that position outweighs the word."""
    source_marks: bool = False
    """Whether a start mark precedes each source, and a task tag and an end mark follow it."""

    def __post_init__(self) -> None:
        if self.embedding_init not in ("normal", "xavier"):
            raise messages.unknown_embedding_init(self.embedding_init)


def project(x: Tensor, *maps: nn.Linear) -> Tensor:
    """Several linear maps of one input as a single matrix product, their outputs side by side."""
    linear = F.linear if torch.compiler.is_compiling() else kernels.linear
    if len(maps) == 1:
        return linear(x, maps[0].weight, maps[0].bias)
    return linear(x, torch.cat([m.weight for m in maps]), torch.cat([m.bias for m in maps]))


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, noise: Noise) -> Tensor:
    """softmax(QK' / sqrt(d) + bias) V. At sentence lengths the CPU's fused kernel is the slower way."""
    # The GPU's fused kernel draws its dropout from the device's generator, which compiled steps avoid.
    if not (query.is_cpu or torch.compiler.is_compiling()):
        bias = None if bias is None else bias.to(query.dtype)
        return F.scaled_dot_product_attention(query, key, value, bias, dropout_p=noise.rate)
    # A softmax along a last axis shorter than a vector register runs element by element, so there the
    # scores are laid out as [keys, queries].
    turned = key.shape[2] < 16
    with torch.autocast("cpu", enabled=False):
        scores, scale = key @ query.mT if turned else query @ key.mT, query.shape[-1] ** -0.5
        if bias is None:
            scores = scores * scale
        else:
            scores = torch.add((bias.mT if turned else bias).contiguous(), scores, alpha=scale)
        weights = noise.dropout(scores.softmax(-2 if turned else -1))
        return (weights.mT if turned else weights) @ value


def sinusoids(start: int, length: int, width: int, device: torch.device) -> Tensor:
    """[length, width]: the encodings of the positions from `start` on, sines and cosines in turn."""
    frequency = torch.exp(torch.arange(0, width, 2, device=device) * (-math.log(10_000) / width))
    angle = torch.arange(start, start + length, device=device)[:, None] * frequency
    return torch.stack((angle.sin(), angle.cos()), -1).flatten(1)


def look_up(table: nn.Embedding, tokens: Tensor) -> Tensor:
    """The tokens' embeddings. Compiled, a product: there a look-up's gradient adds in no fixed order."""
    if not (torch.compiler.is_compiling() and table.weight.requires_grad):
        return table(tokens)
    one_hot = tokens[..., None] == torch.arange(table.num_embeddings, device=tokens.device)
    with torch.autocast(tokens.device.type, enabled=False):
        return one_hot.float() @ table.weight


def padding_bias(source: Tensor) -> Tensor:
    """[B, 1, 1, S]: minus infinity where no one may attend."""
    return torch.where(source == PAD, -math.inf, 0.0)[:, None, None]


class Attention(nn.Module):
    """norm(x + attention(x)), over `memory` if given and else over x itself."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads = shape.heads
        self.query, self.key, self.value, self.out = (nn.Linear(shape.width, shape.width) for _ in range(4))
        self.norm = nn.LayerNorm(shape.width)

    def forward(
        self,
        x: Tensor,
        bias: Tensor | None,
        noise: Noise,
        memory: Tensor | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        """[B, tokens, D] in and out. With a `cache`, x holds only the positions that are new."""
        past = None if cache is None else cache.get(self)
        if memory is None:
            query, key, value = self._by_head(x, self.query, self.key, self.value)
            if past is not None:
                key, value = torch.cat((past[0], key), 2), torch.cat((past[1], value), 2)
        else:
            (query,) = self._by_head(x, self.query)
            key, value = past or self._by_head(memory, self.key, self.value)  # the memory never changes
        if cache is not None:
            cache[self] = key, value
        mixed = attend(query, key, value, bias, noise).transpose(1, 2).flatten(2)
        return self.norm(x + noise.dropout(project(mixed, self.out)))

    def _by_head(self, x: Tensor, *maps: nn.Linear) -> tuple[Tensor, ...]:
        # [B, tokens, maps x D] -> [maps, B, H, tokens, D / H]
        parts = project(x, *maps).unflatten(-1, (len(maps), self.heads, -1)).permute(2, 0, 3, 1, 4)
        if parts.is_cpu:  # one copy gives the layout and the type in which small products are fastest
            parts = parts.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        return parts.unbind()


class FeedForward(nn.Module):
    """norm(x + down(relu(up(x)))). It takes `bias` only so that every sublayer is called alike."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.up = nn.Linear(shape.width, shape.feed_forward)
        self.down = nn.Linear(shape.feed_forward, shape.width)
        self.norm = nn.LayerNorm(shape.width)

    def forward(self, x: Tensor, bias: Tensor | None, noise: Noise) -> Tensor:
        """[B, tokens, D] in and out."""
        hidden = noise.dropout(project(x, self.up).relu())
        return self.norm(x + noise.dropout(project(hidden, self.down)))


class Transformer(nn.Module):
    """Dropout is on exactly when a `Noise` with a rate is passed: there is no training mode to forget."""

    def __init__(self, shape: Architecture, source: Vocabulary, target: Vocabulary, seed: int = 0) -> None:
        super().__init__()
        self.shape, self.source_words, self.target_words = shape, source, target
        self.source_embedding = nn.Embedding(len(source) + shape.source_marks, shape.width)  # the tag
        self.target_embedding = nn.Embedding(len(target), shape.width)
        self.encoder = nn.ModuleList(
            nn.ModuleDict({"attention": Attention(shape), "feed_forward": FeedForward(shape)})
            for _ in range(shape.layers)
        )
        self.decoder = nn.ModuleList(
            nn.ModuleDict(
                {
                    "attention": Attention(shape),
                    "cross_attention": Attention(shape),
                    "feed_forward": FeedForward(shape),
                }
            )
            for _ in range(shape.layers)
        )
        self.encoder_norm, self.decoder_norm = nn.LayerNorm(shape.width), nn.LayerNorm(shape.width)
        self.output = nn.Linear(shape.width, len(target))
        generator = torch.Generator().manual_seed(seed)
        for name, module in self.named_modules():
            if isinstance(module, nn.Embedding) and shape.embedding_init == "xavier":
                nn.init.xavier_uniform_(module.weight, generator=generator)
            elif isinstance(module, nn.Embedding):
                nn.init.normal_(module.weight, std=shape.embedding_std, generator=generator)
            elif isinstance(module, nn.Linear):
                # The stock layer draws query, key and value as one [3D, D] matrix, hence the gain.
                gain = 0.5**0.5 if name.endswith(("query", "key", "value")) else 1.0
                nn.init.xavier_uniform_(module.weight, gain, generator=generator)
                nn.init.zeros_(module.bias)

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.output.weight.device

    def marked(self, source: list[int]) -> list[int]:
        """What the encoder reads for a sentence's words. The tag's number follows the last word's."""
        return [START, *source, len(self.source_words), END] if self.shape.source_marks else source

    def sites(self) -> dict[str, nn.Module]:
        """The encoder's sublayers in order. Each ends in a norm, whose output an eraser may clean."""
        found = self.encoder.named_modules(prefix="encoder")
        return {name: module for name, module in found if isinstance(module, Attention | FeedForward)}

    def embed(self, table: nn.Embedding, tokens: Tensor, noise: Noise, start: int = 0) -> Tensor:
        """[B, tokens] -> [B, tokens, D], for tokens that stand from position `start` on."""
        words = look_up(table, tokens)
        return noise.dropout(words + sinusoids(start, tokens.shape[1], self.shape.width, tokens.device))

    def encode(self, source: Tensor, noise: Noise = NO_DROPOUT, erasers: Sequence[Eraser] = ()) -> Tensor:
        """[B, S] -> [B, S, D]. `erasers` is empty or has one entry for each of `sites()`."""
        x, bias = self.embed(self.source_embedding, source, noise), padding_bias(source)
        for number, sublayer in enumerate(self.sites().values()):
            x = sublayer(x, bias, noise)
            if erasers:
                x = erasers[number](x)
        return self.encoder_norm(x)

    def decode(
        self,
        prefix: Tensor,
        memory: Tensor,
        source_bias: Tensor,
        noise: Noise = NO_DROPOUT,
        cache: Cache | None = None,
    ) -> Tensor:
        """Logits [B, T, words] of the token after each of `prefix`.

        With a `cache` that holds all earlier positions, only the last one is computed: [B, 1, words].
        """
        length = prefix.shape[1]
        if cache is None:
            x = self.embed(self.target_embedding, prefix, noise)
            causal = torch.full((length, length), -math.inf, device=x.device).triu(1)
        else:
            x, causal = self.embed(self.target_embedding, prefix[:, -1:], noise, length - 1), None
        for layer in self.decoder:
            attention, cross_attention, feed_forward = layer.children()
            x = attention(x, causal, noise, cache=cache)
            x = cross_attention(x, source_bias, noise, memory, cache)
            x = feed_forward(x, None, noise)
        return project(self.decoder_norm(x), self.output)

    def forward(
        self, source: Tensor, prefix: Tensor, noise: Noise = NO_DROPOUT, erasers: Sequence[Eraser] = ()
    ) -> Tensor:
        """Logits [B, T, words] of the token after each of `prefix`."""
        return self.decode(prefix, self.encode(source, noise, erasers), padding_bias(source), noise)

    def save(self, path: str | Path) -> None:
        """Write a safetensors file that also holds the architecture and both vocabularies."""
        words = {"source": self.source_words.words, "target": self.target_words.words}
        save_tensors(path, "compgen-model", self.state_dict(), {"architecture": asdict(self.shape), **words})

    @classmethod
    def load(cls, path: str | Path, device: torch.device | str = "cpu") -> Transformer:
        """Read what `save` wrote, in this release or an earlier one."""
        weights, meta = load_tensors(path, "compgen-model")
        model = cls(
            Architecture(**meta["architecture"]), Vocabulary(meta["source"]), Vocabulary(meta["target"])
        )
        model.load_state_dict(weights)
        return model.to(device)
