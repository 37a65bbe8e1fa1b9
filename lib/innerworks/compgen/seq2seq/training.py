"""Training the base model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from innerworks.compgen import messages
from innerworks.compgen.seq2seq.batches import Batch, Pair, Sentences
from innerworks.compgen.seq2seq.memory import check_fits
from innerworks.compgen.seq2seq.model import Architecture, Transformer
from innerworks.compgen.seq2seq.noise import Noise
from innerworks.compgen.seq2seq.optimise import Objective, Optimiser, Schedule, token_loss
from innerworks.compgen.seq2seq.vocabulary import Vocabulary
from innerworks.core import workers
from innerworks.core.fingerprint import fingerprint
from innerworks.core.resume import Checkpoint


def new_model(pairs: Sequence[Pair], shape: Architecture, seed: int = 0) -> Transformer:
    """An untrained model that knows the words of these sentences."""
    check_fits(shape, torch.device("cpu"), copies=1)
    source, target = (Vocabulary.of(pair[side] for pair in pairs) for side in (0, 1))
    return Transformer(shape, source, target, seed)


def training_sentences(
    model: Transformer, pairs: Sequence[Pair], schedule: Schedule, copies: int
) -> Sentences:
    """The pairs on the model's device, if there are any and so many copies of the weights fit."""
    if not pairs:
        raise messages.no_sentences()
    sentences = Sentences(model, pairs)
    tokens = sentences.tokens_per_batch(schedule.batch_size)
    check_fits(model.shape, model.device, copies=copies, tokens=round(tokens / workers.count()))
    return sentences


def own_checkpoint(
    checkpoint: Checkpoint | str | Path | None, model: Transformer, sentences: Sentences, *facts: object
) -> Checkpoint:
    """The place within `checkpoint` for work on this model and these sentences, and for no other."""
    checkpoint = Checkpoint.of(checkpoint)
    if checkpoint.path is None:
        return checkpoint
    return checkpoint.keyed(
        fingerprint(model.state_dict()), model.shape.heads, sentences.content_hash(), *facts
    )


def batch_loss(model: Transformer, source: Tensor, target: Tensor, noise: Noise, tokens: Tensor) -> Tensor:
    """What weights and masks both learn from: the `token_loss` of each next word of the targets."""
    return token_loss(model(source, target[:, :-1], noise), target[:, 1:], tokens)


def weight_training(
    model: Transformer, sentences: Sentences, schedule: Schedule, seed: int, *, compile: bool = False
) -> tuple[Optimiser, Objective]:
    """What `train` minimises and how. Matrices decay; embeddings, biases and norms do not."""
    matrices = {f"{name}.weight" for name, module in model.named_modules() if isinstance(module, nn.Linear)}
    tables = ("source_embedding.weight", "target_embedding.weight")
    optimiser = Optimiser(
        dict(model.named_parameters()), matrices, schedule, embeddings=tables, compile=compile
    )
    tokens = torch.tensor(sentences.tokens_per_batch(schedule.batch_size), device=model.device)
    loss = optimiser.prepared(batch_loss)

    def objective(batch: Batch, step: int, part: int) -> Tensor:
        return loss(model, batch.source, batch.target, optimiser.noise(seed, step, part), tokens)

    return optimiser, objective


def train(
    model: Transformer,
    pairs: Sequence[Pair],
    schedule: Schedule,
    *,
    seed: int = 0,
    checkpoint: Checkpoint | str | Path | None = None,
    after_step: Callable[[int], None] = lambda done: None,
    compile: bool = False,
) -> list[float]:
    """Train in place, and return the mean loss of each `REPORT_EVERY` steps.

    Args:
        checkpoint: A folder for unfinished work. Only a call with the same first weights, pairs, schedule and
            seed takes that work up, so an interrupted call puts the first weights back.
        compile: Whether steps go through `torch.compile`. Their dropout is then another draw.
    """
    sentences = training_sentences(model, pairs, schedule, copies=4)  # weights, gradients and two moments
    optimiser, objective = weight_training(model, sentences, schedule, seed, compile=compile)
    kept = own_checkpoint(checkpoint, model, sentences, "weights", seed, optimiser.facts())
    first = {name: t.to("cpu", copy=True) for name, t in model.state_dict().items()} if kept.path else None
    try:
        for done in optimiser.run(objective, sentences, seed, kept, messages.TRAINING):
            after_step(done)
    except BaseException:
        if first is not None:
            model.load_state_dict(first)
        raise
    return optimiser.losses
