"""Tune a model so that it holds a subnetwork by construction.

1. Choose a mask at random. It stays fixed.
2. In each step, run the masked model on one batch and the whole model on another.
3. Update the weights to lower the sum of both losses.

So the two learn different targets for the same sentences, and only the dropped weights tell them apart.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.func import functional_call

from innerworks.compgen.seq2seq.batches import Batch, Pair, Sentences
from innerworks.compgen.seq2seq.masks import gated_weights
from innerworks.compgen.seq2seq.model import Transformer
from innerworks.compgen.seq2seq.training import (
    own_checkpoint,
    token_loss,
    training_sentences,
    weight_training,
)
from innerworks.core.resume import Checkpoint
from innerworks.core.streams import stream
from innerworks.probing.masks import Theta
from innerworks.probing.optimise import Schedule


def random_mask(model: Transformer, dropped: float, seed: int, use: str) -> dict[str, Tensor]:
    """Draw a theta that drops each gated weight with this probability. Each `use` gets another."""
    random = stream(seed, "fixed mask", use)
    return {
        name: torch.from_numpy(random.random(weight.shape, "float32") - dropped).sign().to(model.device)
        for name, weight in gated_weights(model).items()
    }


@dataclass(frozen=True)
class _TwoBatches:
    """A step's sentences for the masked model, and for the whole one."""

    masked: Batch
    whole: Batch

    def pieces(self, size: int, bucketed: bool) -> list[tuple[bool, Batch]]:
        both = (True, self.masked), (False, self.whole)
        return [(is_masked, piece) for is_masked, batch in both for piece in batch.pieces(size, bucketed)]


@dataclass(frozen=True)
class _TwoSets:
    masked: Sentences
    whole: Sentences

    def __len__(self) -> int:
        return len(self.masked)

    def shuffled(self, size: int, seed: int, start: int, rank: int, workers: int) -> Iterator[_TwoBatches]:
        order = size, seed, start, rank, workers
        return map(_TwoBatches, self.masked.shuffled(*order), self.whole.shuffled(*order))


def planted(
    model: Transformer,
    theta: Theta,
    for_masked: Sequence[Pair],
    for_whole: Sequence[Pair],
    schedule: Schedule,
    seed: int,
    checkpoint: Checkpoint,
) -> Transformer:
    """Tune a copy of the model to give one set of targets under the mask, and another without it."""
    sets = _TwoSets(
        *(training_sentences(model, some, schedule, copies=6) for some in (for_masked, for_whole))
    )
    tuned = copy.deepcopy(model)
    optimiser, whole_loss = weight_training(tuned, sets.whole, schedule, seed)
    gates = {name: (logits > 0).float() for name, logits in theta.items()}
    tokens = torch.tensor(sets.masked.tokens_per_batch(schedule.batch_size), device=model.device)

    def objective(piece: tuple[bool, Batch], step: int, part: int) -> Tensor:
        is_masked, batch = piece
        if not is_masked:
            return whole_loss(batch, step, part)
        weights = {name: tuned.get_parameter(name) * gate for name, gate in gates.items()}
        inputs = batch.source, batch.prefix, optimiser.noise(seed, step, part)
        return token_loss(functional_call(tuned, weights, inputs), batch.expected, tokens)

    kept = own_checkpoint(checkpoint, model, sets.masked, sets.whole.facts, gates, seed, optimiser.facts())
    for _ in optimiser.run(objective, sets, seed, kept, "Planting"):
        pass
    return tuned
