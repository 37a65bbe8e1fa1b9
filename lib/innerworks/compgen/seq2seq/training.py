"""Training the base model."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from innerworks.compgen import messages
from innerworks.compgen.seq2seq.batches import Batch, Pair, Sentences
from innerworks.compgen.seq2seq.model import Architecture, Transformer
from innerworks.compgen.seq2seq.noise import Noise
from innerworks.compgen.seq2seq.optimise import Objective, Optimiser, Schedule, token_loss
from innerworks.compgen.seq2seq.vocabulary import Vocabulary
from innerworks.pipeline import workers
from innerworks.pipeline.resume import Checkpoint


def new_model(pairs: Sequence[Pair], shape: Architecture, seed: int = 0) -> Transformer:
    """An untrained model that knows the words of these sentences."""
    source, target = (Vocabulary.of(pair[side] for pair in pairs) for side in (0, 1))
    return Transformer(shape, source, target, seed)


def weight_training(
    model: Transformer, sentences: Sentences, schedule: Schedule, seed: int
) -> tuple[Optimiser, Objective]:
    """What `train` minimises and how. Matrices decay; embeddings, biases and norms do not."""
    tokens = sentences.tokens_per_batch(schedule.batch_size)

    def objective(batch: Batch, step: int) -> Tensor:
        noise = Noise(model.device, seed, step, workers.rank(), dropout=schedule.dropout)
        return token_loss(model(batch.source, batch.prefix, noise), batch, tokens)

    matrices = {f"{name}.weight" for name, module in model.named_modules() if isinstance(module, nn.Linear)}
    return Optimiser(dict(model.named_parameters()), matrices, schedule), objective


def train(
    model: Transformer,
    pairs: Sequence[Pair],
    schedule: Schedule,
    *,
    seed: int = 0,
    checkpoint: Checkpoint | None = None,
    after_step: Callable[[int], None] = lambda done: None,
) -> list[float]:
    """Train in place, and return the mean loss of each `REPORT_EVERY` steps."""
    sentences = Sentences(model, pairs)
    optimiser, objective = weight_training(model, sentences, schedule, seed)
    for done in optimiser.run(objective, sentences, seed, checkpoint or Checkpoint(), messages.TRAINING):
        after_step(done)
    return optimiser.losses
