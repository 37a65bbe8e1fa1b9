"""At which tokens an edge acts, and which tokens a head looks at."""

from collections.abc import Sequence
from itertools import pairwise

import pandas as pd
import torch
from torch import Tensor

from innerworks.circuits import messages
from innerworks.circuits.backends.base import Model
from innerworks.circuits.backends.native.attention import Attention
from innerworks.circuits.backends.native.batch import Batcher
from innerworks.circuits.backends.native.edge_products import products_by_token
from innerworks.circuits.backends.native.forward import embed, run_sublayers
from innerworks.circuits.backends.native.memory import plan_batches
from innerworks.circuits.backends.native.segment import Segment
from innerworks.circuits.backends.scorers import SCORERS, Scorer, choose_scorer
from innerworks.circuits.methods.attribution import factors
from innerworks.circuits.methods.batching import Resumable, own_part, sum_batches
from innerworks.circuits.methods.preview import token_texts
from innerworks.circuits.metrics import METRICS, WantedMetric
from innerworks.circuits.models.loading import as_it_is
from innerworks.circuits.pairs import AlignedPair, Pair
from innerworks.circuits.scores import Circuit, require_circuit_of


def by_position(
    model: Model,
    pairs: Sequence[Pair | AlignedPair],
    circuit: Circuit,
    steps: int = 5,
    *,
    method: str | Scorer | None = None,
    metric: WantedMetric = None,
    batch_size: int | None = None,
    checkpoint: Resumable = None,
) -> pd.DataFrame:
    """The circuit's scores, split by the token at which each edge carries its change.

    A row has `edge`, `position` (-1 is the last token) and `score`, a mean over all pairs, so an edge's rows
    add up to its score from `attribute`. Nothing changes before the pairs first differ, so those positions
    have no rows. `method` and `metric` are by default the circuit's; for a learned circuit, EAP-IG.
    """
    require_circuit_of(model := as_it_is(model), circuit)
    if metric is None and circuit.metric is not None and circuit.metric not in METRICS:
        raise messages.own_metric_needed(circuit.metric)
    batcher = Batcher(model, pairs, metric or circuit.metric)
    method = method or (circuit.method if circuit.method in SCORERS else None) or "eap-ig"
    scorer, edges = choose_scorer(method, steps, batcher.metric), circuit.edges
    longest = max(len(pair.clean) - pair.start for pair in batcher.pairs)

    def score(indices: list[int]) -> Tensor:
        batch = batcher(indices)
        by_token = products_by_token(*factors(batch, scorer), edges)
        total = by_token.new_zeros(longest, len(edges))
        for start, stop in pairwise(batch.bounds):
            total[start - stop :] += by_token[start:stop]
        return total / len(scorer.points)

    batches = plan_batches(model, batcher.pairs, batcher.shared, scorer.work, batch_size)
    kept = own_part(checkpoint, batcher, "positions", scorer.name, scorer.points, circuit.digest)
    with torch.inference_mode(False), torch.no_grad():
        sums = sum_batches(score, batches, (longest, len(edges)), kept, messages.POSITIONS)
    rows = pd.MultiIndex.from_product(
        [circuit.graph.names(edges), range(-longest, 0)], names=["edge", "position"]
    )
    return pd.DataFrame({"score": sums.T.flatten().numpy() / len(batcher.pairs)}, index=rows).reset_index()


@torch.no_grad()
def patterns(model: Model, tokens: Sequence[int], heads: Sequence[str]) -> dict[str, Tensor]:
    """Each of these heads' attention [queries, keys] on one prompt."""
    graph = model.graph
    if strangers := [head for head in heads if head not in graph.head_names]:
        raise messages.no_such_head(strangers[0], graph.head_names[-1])
    segment = Segment.of(model, [0], [len(tokens)])
    found: dict[str, Tensor] = {}
    stream = embed(model, segment, torch.tensor(tokens, device=model.device))
    for sublayer, record, _ in run_sublayers(model, segment, stream):
        own = graph.nodes[sublayer.place.nodes]
        if isinstance(sublayer, Attention) and (wanted := set(heads) & set(own)):
            layer = sublayer.pattern(segment, record)[:, 0]
            found |= {head: layer[own.index(head)].cpu().clone() for head in wanted}
    return found


def attention(model: Model, pair: Pair | AlignedPair, head: str, *, corrupted: bool = False) -> pd.DataFrame:
    """A head's attention on the clean prompt: a row for each token, with its weights on the columns' tokens.

    Rows and columns are labelled by position, -1 being the last, and by the token's text.
    """
    (aligned,) = (model := as_it_is(model)).align([pair])
    tokens = aligned.corrupted if corrupted else aligned.clean
    labels = range(-len(tokens), 0), token_texts(model.tokenizer, tokens)
    index = pd.MultiIndex.from_arrays(labels, names=["position", "token"])
    return pd.DataFrame(patterns(model, tokens, [head])[head].numpy(), index=index, columns=index)
