"""Training speed at the paper's size, as ratios of process CPU time on one thread, and kernel launches.

Each contender first takes an untimed step, so that allocating and compiling kernels is not counted.
"""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils._python_dispatch import TorchDispatchMode

from innerworks.compgen.data.corpus import pairs
from innerworks.compgen.data.generate import generate_corpus
from innerworks.compgen.seq2seq.batches import Batch, Pair, Sentences
from innerworks.compgen.seq2seq.masks import mask_training
from innerworks.compgen.seq2seq.model import END, PAD, START, Architecture, Transformer, sinusoids
from innerworks.compgen.seq2seq.training import new_model, weight_training
from innerworks.core.heap import reuse_freed_memory
from innerworks.probing.optimise import Objective, Optimiser, Precision, Schedule

BATCH = 256


class Stock(nn.Module):
    """`nn.Transformer` as tutorials use it."""

    def __init__(self, like: Transformer) -> None:
        super().__init__()
        shape = like.shape
        self.source = nn.Embedding(len(like.source_words), shape.width)
        self.target = nn.Embedding(len(like.target_words), shape.width)
        self.body = nn.Transformer(
            shape.width, shape.heads, shape.layers, shape.layers, shape.feed_forward, batch_first=True
        )
        self.output = nn.Linear(shape.width, len(like.target_words))
        self.positions = sinusoids(0, 256, shape.width, like.device)

    def forward(self, source: Tensor, prefix: Tensor) -> Tensor:
        """Logits for each position of `prefix`."""
        hidden = self.body(
            F.dropout(self.source(source) + self.positions[: source.shape[1]], 0.1),
            F.dropout(self.target(prefix) + self.positions[: prefix.shape[1]], 0.1),
            tgt_mask=torch.ones(prefix.shape[1], prefix.shape[1], dtype=torch.bool).triu(1),
            src_key_padding_mask=source == PAD,
            memory_key_padding_mask=source == PAD,
        )
        return self.output(hidden)


def seconds(step: Callable[[], object]) -> float:
    """The processor time of a second call."""
    step()
    start = time.process_time()
    step()
    return time.process_time() - start


def stock_step(model: Transformer, sentences: Sequence[Pair]) -> float:
    """One step on a batch in file order: the one whose longest target is the median."""
    stock = Stock(model)
    adam = torch.optim.AdamW(stock.parameters(), 1e-4)

    def step(rows: Sequence[Pair]) -> None:
        sources = [torch.tensor(model.source_words.encode(source)) for source, _ in rows]
        targets = [torch.tensor([START, *model.target_words.encode(target), END]) for _, target in rows]
        source, target = (pad_sequence(side, True, PAD) for side in (sources, targets))
        logits = stock(source, target[:, :-1])
        F.cross_entropy(logits.flatten(0, 1), target[:, 1:].flatten(), ignore_index=PAD).backward()
        adam.step()
        adam.zero_grad()

    batches = [sentences[at : at + BATCH] for at in range(0, len(sentences), BATCH)]
    batches.sort(key=lambda rows: max(len(target) for _, target in rows))
    return seconds(partial(step, batches[len(batches) // 2]))


def typical_batch(sentences: Sentences) -> Batch:
    """Of an epoch's batches, the smallest that holds at least the mean number of positions."""

    def positions(batch: Batch) -> int:
        return batch.source.numel() + batch.prefix.numel()

    epoch = list(islice(sentences.shuffled(BATCH, seed=0), len(sentences) // BATCH))
    mean = sum(map(positions, epoch)) / len(epoch)
    return min((batch for batch in epoch if positions(batch) >= mean), key=positions)


def our_step(optimiser: Optimiser, objective: Objective, batch: Batch) -> float:
    """The seconds of one update on this batch."""
    return seconds(partial(optimiser.step, objective, batch, 0, 1e-4))


class Launches(TorchDispatchMode):
    """Counts the operations that would launch a kernel: all but views and bare allocations."""

    count = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += not (func.is_view or "empty" in func.__name__ or "_unsafe_view" in func.__name__)
        return func(*args, **kwargs or {})


def launches(training: Sequence[Pair], shape: Architecture) -> tuple[int, int]:
    """Of an eager training step and a mask step, optimiser included. Meta tensors take the GPU's route."""
    model = new_model(training, shape).to("meta")
    schedule = Schedule(epochs=1, batch_size=BATCH, learning_rate=1e-4, dropout=0.1, precision="float32")
    sentences, counts = Sentences(model, training), []
    batch, arguments = next(sentences.shuffled(BATCH, seed=0)), (model, sentences, schedule, 0)
    for optimiser, objective in (weight_training(*arguments), mask_training(*arguments, 1.0, math.log(5))):
        with Launches() as counter:
            optimiser.step(objective, batch, 0, 1e-4)
        counts.append(counter.count)
    return counts[0], counts[1]


def run() -> list[tuple[str, str, str]]:
    """(work, measured, target), on English to Japanese with the full lexicon."""
    reuse_freed_memory()
    torch.set_num_threads(1)
    corpus = generate_corpus(
        train=48 * BATCH, validation=1, test=1, mask=1, mask_validation=1, gen=1, scrub=1, scrub_test=1
    )
    training = pairs(corpus["train"], "mt")
    model = new_model(training, Architecture())
    sentences = Sentences(model, training)
    batch, stock = typical_batch(sentences), stock_step(model, training)

    def schedule(precision: Precision) -> Schedule:
        return Schedule(epochs=1, batch_size=BATCH, learning_rate=1e-4, dropout=0.1, precision=precision)

    plain = our_step(*weight_training(model, sentences, schedule("auto"), 0), batch)
    single = our_step(*weight_training(model, sentences, schedule("float32"), 0), batch)
    masked = our_step(*mask_training(model, sentences, schedule("auto"), 0, 1.0, math.log(5)), batch)
    in_training, in_mask = launches(training, Architecture())
    work = "Seq2seq training at paper size, against a stock nn.Transformer"
    return [
        (work, f"{stock / plain:.1f} times as fast", "at least 2.5"),
        ("The same, both in float32", f"{stock / single:.1f} times as fast", "at least 2.5"),
        ("Mask training at paper size", f"{masked / plain:.2f} plain steps", "at most 1.5"),
        (
            "Operations that launch a kernel in a mask step, against a training step",
            f"{in_mask} against {in_training}, {in_mask / in_training:.2f} times",
            "at most 1.25",
        ),
    ]


if __name__ == "__main__":
    for row in run():
        print(*row, sep=" | ")
