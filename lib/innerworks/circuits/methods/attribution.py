"""Edge attribution: equation 2 on one batch, and its mean over a task's pairs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from innerworks.circuits import messages
from innerworks.circuits.backends.base import Model
from innerworks.circuits.backends.native.batch import Batch, Batcher
from innerworks.circuits.backends.native.edge_products import (
    DestinationGradients,
    SourceChanges,
    edge_products,
)
from innerworks.circuits.backends.native.forward import trace
from innerworks.circuits.backends.native.memory import plan_batches
from innerworks.circuits.backends.scorers import Scorer, choose_scorer
from innerworks.circuits.methods.batching import Resumable, own_part, sum_batches
from innerworks.circuits.methods.preview import predict, warn_if_unlikely
from innerworks.circuits.metrics import WantedMetric
from innerworks.circuits.models.loading import as_it_is
from innerworks.circuits.pairs import AlignedPair, Pair
from innerworks.circuits.scores import Scores


@torch.no_grad()
def factors(
    batch: Batch, scorer: Scorer, see_clean: Callable[[Tensor], object] = id
) -> tuple[SourceChanges, DestinationGradients]:
    """Δh and the sum of gradients in equation 2. `see_clean` is shown the clean run's input of the logits."""
    batch = replace(batch, segment=replace(batch.segment, rules=scorer.rules()))
    delta_h, gradients = SourceChanges(batch), DestinationGradients(batch)
    for alpha in sorted({0.0, *scorer.points, 1.0}):
        with torch.set_grad_enabled(alpha in scorer.points):
            run = trace(batch.model, batch.segment, torch.lerp(batch.corrupted, batch.clean, alpha))
        if alpha in scorer.points:
            gradients.add(run, *scorer.gradients(batch, run))
        if alpha in (0, 1):  # the path's two ends are the corrupted run and the clean one
            delta_h.add(run, sign=1 if alpha else -1)
        if alpha == 1:
            see_clean(run.final)
        del run  # or it would stay in memory beside the next
    return delta_h, gradients


@torch.no_grad()
def equation_2(
    batch: Batch,
    scorer: Scorer,
    fold_of: Sequence[int],
    folds: int,
    see_clean: Callable[[Tensor], object] = id,
) -> Tensor:
    """s(i→j) = Δh_i / T · Σ_k ∇_{h_j} m(x̃ + k/T (x - x̃)), for every edge: [folds, edges].

    x and x̃ are the clean and corrupted embeddings, and the T values of k/T are `scorer.points`.
    """
    return edge_products(*factors(batch, scorer, see_clean), fold_of, folds) / len(scorer.points)


def attribute(
    model: Model,
    pairs: Sequence[Pair | AlignedPair],
    steps: int = 5,
    *,
    method: str | Scorer = "eap-ig",
    metric: WantedMetric = None,
    folds: int = 1,
    batch_size: int | None = None,
    checkpoint: Resumable = None,
) -> Scores:
    """Score every edge. Under torch.distributed the workers share the pairs.

    Args:
        steps: Gradients are taken at k / steps of the way from the corrupted to the clean embeddings,
            for k from 0 to steps - 1.
        method: "eap" and "midpoint" take a single gradient, on the clean run, and ignore `steps`.
        metric: "logit_diff", "prob_diff", "kl", or a function from the last tokens' logits and their pairs
            to a number per pair. By default the first, or the second if any pair has a set of answers.
        folds: Keep this many partial sums, for `Scores.of_folds`.
        batch_size: Pairs per batch; by default from a memory estimate. Scores do not depend on it.
        checkpoint: A folder in which unfinished work is kept. Only the very same call takes it up.
    """
    if steps < 1 or folds < 1:
        raise messages.too_few(steps=steps, folds=folds)
    model = as_it_is(model)
    batcher = Batcher(model, pairs, metric)
    scorer = choose_scorer(method, steps, batcher.metric)
    count = len(batcher.pairs)
    folds = min(folds, count)
    batches = plan_batches(model, batcher.pairs, batcher.shared, scorer.work, batch_size)
    checkpoint = own_part(checkpoint, batcher, type(scorer).__name__, scorer.name, scorer.points, folds)
    predictions: dict[int, list[float]] = {}

    def score(indices: list[int]) -> Tensor:
        indices = sorted(indices, key=lambda index: index % folds)  # so that a fold's tokens are adjacent
        batch = batcher(indices)

        def see_clean(final: Tensor) -> None:
            predictions.update(zip(indices, predict(batch, final).T.tolist(), strict=True))

        return equation_2(batch, scorer, [index % folds for index in indices], folds, see_clean)

    with torch.inference_mode(False):  # the caller's would forbid gradients
        sums = sum_batches(score, batches, (folds, model.graph.edges), checkpoint, messages.ATTRIBUTION)
    if not sums.isfinite().all():
        raise messages.not_finite(model.name, "scores")
    warn_if_unlikely(model, [batcher.pairs[i] for i in predictions], np.array([*predictions.values()]).T)
    counts = tuple(len(range(fold, count, folds)) for fold in range(folds))
    return Scores(model.graph, sums.numpy(), counts, batcher.metric.name, scorer.name, model.identity)
