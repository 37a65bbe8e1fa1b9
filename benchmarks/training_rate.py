"""How near training at width 256 comes to the rate of one large matrix product, on one thread.

Both use the number type that `precision: auto` chooses here. Only the products with weights count as work,
on tokens that are not padding: six operations for each weight and token.
"""

import time
from itertools import islice

import torch

from benchmarks.training import seconds
from innerworks.compgen.data.corpus import pairs
from innerworks.compgen.data.generate import generate_corpus
from innerworks.compgen.seq2seq.batches import Batch, Sentences
from innerworks.compgen.seq2seq.masks import gated_weights
from innerworks.compgen.seq2seq.model import Architecture, Transformer
from innerworks.compgen.seq2seq.training import new_model, weight_training
from innerworks.core.heap import reuse_freed_memory
from innerworks.core.kernels import linear
from innerworks.probing.optimise import Schedule, number_type

SHAPE = Architecture(layers=2, width=256, feed_forward=512, source_marks=True)
_SENTENCES = 1536  # timed, at each batch size


def product_rate(dtype: torch.dtype, size: int = 2048) -> float:
    """Operations a second in a square product."""
    matrix = torch.randn(size, size).to(dtype)
    return 2 * size**3 / seconds(lambda: linear(matrix, matrix))


def operations(model: Transformer, batch: Batch) -> int:
    """Count a step's products with weights, forward and backward."""
    source, target = int(batch.lengths[:, 0].sum()), int((batch.lengths[:, 1] - 1).sum())
    on_source = ("cross_attention.key.weight", "cross_attention.value.weight")
    return 6 * target * model.output.weight.numel() + 6 * sum(
        weight.numel() * (source if name.startswith("encoder") or name.endswith(on_source) else target)
        for name, weight in gated_weights(model).items()
    )


def run() -> list[tuple[str, str, str]]:
    """(work, measured, target), on English to Japanese with the default's lexicon."""
    reuse_freed_memory()
    torch.set_num_threads(1)
    few = dict.fromkeys(("validation", "test", "mask", "mask_validation", "gen", "scrub", "scrub_test"), 1)
    training = pairs(generate_corpus(lexicon_size=100, train=6144, **few)["train"], "mt")  # type: ignore[arg-type]
    model, dtype = new_model(training, SHAPE), number_type(torch.device("cpu"), "auto")
    sentences, most, rows = Sentences(model, training), product_rate(dtype), []
    for size in (32, 128):
        schedule = Schedule(epochs=1, batch_size=size, learning_rate=1e-4, clip=1.0)
        optimiser, objective = weight_training(model, sentences, schedule, 0)
        batches = list(islice(sentences.shuffled(size, seed=0), _SENTENCES // size))
        for _ in range(2):  # the first pass compiles a kernel for each shape
            start = time.process_time()
            for batch in batches:
                optimiser.step(objective, batch, 0, 1e-4)
            taken = time.process_time() - start
        share = sum(operations(model, batch) for batch in batches) / taken / most
        work = f"Training at width 256 and batch size {size}, against a large product in {dtype}"
        rows.append(
            (work, f"{share:.2f} of its rate, {_SENTENCES / taken:.0f} sentences a second", "at least 0.5")
        )
    return rows


if __name__ == "__main__":
    for row in run():
        print(*row, sep=" | ")
