"""Edge attribution: equation 2 on one batch, and its mean over a task's pairs."""

from collections.abc import Sequence

import torch
from torch import Tensor

from innerworks.circuits import messages
from innerworks.circuits.engine.batch import Batch, Batcher
from innerworks.circuits.engine.edge_products import DestinationGradients, SourceChanges, edge_products
from innerworks.circuits.engine.forward import trace
from innerworks.circuits.engine.memory import plan_batches
from innerworks.circuits.engine.metrics import Metric
from innerworks.circuits.engine.model import Model
from innerworks.circuits.engine.over_batches import own_part, sum_batches
from innerworks.circuits.engine.pairs import AlignedPair, Pair
from innerworks.circuits.engine.scorers import Scorer, choose_scorer
from innerworks.circuits.engine.scores import Scores
from innerworks.pipeline.resume import Checkpoint


@torch.no_grad()
def equation_2(batch: Batch, scorer: Scorer, fold_of: Sequence[int], folds: int) -> Tensor:
    """s(i→j) = Δh_i / T · Σ_k ∇_{h_j} m(x̃ + k/T (x - x̃)), for every edge: [folds, edges].

    x and x̃ are the clean and corrupted embeddings, and the T values of k/T are `scorer.points`.
    """
    delta_h, gradients = SourceChanges(batch), DestinationGradients(batch)
    for alpha in sorted({0.0, *scorer.points, 1.0}):
        with torch.set_grad_enabled(alpha in scorer.points):
            run = trace(batch.model, batch.segment, torch.lerp(batch.corrupted, batch.clean, alpha))
        if alpha in scorer.points:
            gradients.add(run, *scorer.gradients(batch, run))
        if alpha in (0, 1):  # the path's two ends are the corrupted run and the clean one
            delta_h.add(run, sign=1 if alpha else -1)
        del run  # or it would stay in memory beside the next
    return edge_products(delta_h, gradients, fold_of, folds) / len(scorer.points)


def attribute(
    model: Model,
    pairs: Sequence[Pair | AlignedPair],
    steps: int = 5,
    *,
    method: str | Scorer = "eap-ig",
    metric: str | Metric | None = None,
    folds: int = 1,
    batch_size: int | None = None,
    checkpoint: Checkpoint | None = None,
) -> Scores:
    """Score every edge. Under torch.distributed the workers share the pairs.

    Args:
        steps: Gradients are taken at k / steps of the way from the corrupted to the clean embeddings,
            for k from 0 to steps - 1.
        method: "eap" takes a single gradient, on the clean run, and ignores `steps`.
        metric: "logit_diff" or "prob_diff"; by default the latter if any pair has a set of answers.
        folds: Keep this many partial sums, for `Scores.of_folds`.
        batch_size: Pairs per batch; by default from a memory estimate. Scores do not depend on it.
    """
    if steps < 1 or folds < 1:
        raise messages.too_few(steps=steps, folds=folds)
    scorer, batcher = choose_scorer(method, steps), Batcher(model, pairs, metric)
    count = len(batcher.pairs)
    folds = min(folds, count)
    batches = plan_batches(model, batcher.pairs, batcher.shared, len(scorer.points), batch_size)

    def score(indices: list[int]) -> Tensor:
        indices = sorted(indices, key=lambda index: index % folds)  # so that a fold's tokens are adjacent
        return equation_2(batcher(indices), scorer, [index % folds for index in indices], folds)

    with torch.inference_mode(False):  # the caller's would forbid gradients
        sums = sum_batches(
            score, batches, (folds, model.graph.edges), own_part(checkpoint), messages.ATTRIBUTION
        )
    if not sums.isfinite().all():
        raise messages.not_finite(model.name, "scores")
    counts = tuple(len(range(fold, count, folds)) for fold in range(folds))
    return Scores(model.graph, sums.numpy(), counts, batcher.metric.name, scorer.name)
