"""What is measured at the last token. A task has one metric, which its scores record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from innerworks.circuits import messages
from innerworks.circuits.engine.model import Model
from innerworks.circuits.engine.pairs import AlignedPair


@dataclass(frozen=True)
class Answers:
    """A batch's answers, [B, most answers of a pair] each."""

    tokens: Tensor
    signs: Tensor
    """1 for a correct answer, -1 for an incorrect one, 0 for padding."""

    @classmethod
    def of(cls, pairs: Sequence[AlignedPair], device: torch.device) -> "Answers":
        """Each pair's correct answers, then its incorrect ones, padded with token 0."""
        width = max(len(pair.correct) + len(pair.incorrect) for pair in pairs)
        tokens = [[*p.correct, *p.incorrect, *[0] * width][:width] for p in pairs]
        signs = [([1.0] * len(p.correct) + [-1.0] * len(p.incorrect) + [0.0] * width)[:width] for p in pairs]
        return cls(torch.tensor(tokens, device=device), torch.tensor(signs, device=device))


@dataclass(frozen=True)
class Metric:
    """A differentiable number per pair."""

    name: str
    measure: Callable[[Model, Tensor, Answers], Tensor]
    """From the last tokens' residuals after the final norm, [B, d], to [B]."""


def _logit_difference(model: Model, x: Tensor, answers: Answers) -> Tensor:
    """Only the answers' rows of the unembedding are multiplied."""
    head = model.unembedding
    logits = torch.linalg.vecdot(head.weight[answers.tokens].float(), x[:, None])
    logits = logits if head.bias is None else logits + head.bias[answers.tokens]
    return (logits * answers.signs).sum(-1)


def _probability_difference(model: Model, x: Tensor, answers: Answers) -> Tensor:
    probabilities = model.unembedding(x.to(model.dtype)).float().softmax(-1)
    return (probabilities.gather(1, answers.tokens) * answers.signs).sum(-1)


LOGIT_DIFF = Metric("logit_diff", _logit_difference)
PROB_DIFF = Metric("prob_diff", _probability_difference)
METRICS = {metric.name: metric for metric in (LOGIT_DIFF, PROB_DIFF)}


def choose_metric(pairs: Sequence[AlignedPair], wanted: str | Metric | None = None) -> Metric:
    """The wanted metric. By default, the logit difference unless some pair has a set of answers."""
    has_sets = any(len(pair.correct) + len(pair.incorrect) > 2 for pair in pairs)
    if wanted is None:
        return PROB_DIFF if has_sets else LOGIT_DIFF
    if not isinstance(wanted, Metric) and wanted not in METRICS:
        raise messages.unknown("metric", wanted, METRICS)
    metric = wanted if isinstance(wanted, Metric) else METRICS[wanted]
    if metric is LOGIT_DIFF and has_sets:
        raise messages.logits_of_sets()
    return metric
