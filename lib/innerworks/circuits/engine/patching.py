"""How much of a task's behaviour a circuit keeps."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from innerworks.circuits import messages
from innerworks.circuits.engine.batch import Batch, Batcher
from innerworks.circuits.engine.forward import final_residual, trace
from innerworks.circuits.engine.means import mean_outputs, mean_trace
from innerworks.circuits.engine.memory import plan_batches
from innerworks.circuits.engine.metrics import Metric
from innerworks.circuits.engine.model import Model
from innerworks.circuits.engine.over_batches import measure_rows, own_part
from innerworks.circuits.engine.pairs import AlignedPair, Pair
from innerworks.circuits.engine.rewiring import Plan, run_circuit
from innerworks.circuits.engine.scores import Circuit, require_same_graph
from innerworks.pipeline.resume import Checkpoint

Ablation = Literal["corrupted", "mean"]


def patch_batch(
    batch: Batch, plans: Sequence[Plan], rows: Sequence[int], means: Tensor | None
) -> Iterator[Tensor]:
    """Row 0 is the clean run, row 1 the base run, and each further row a circuit."""
    model, segment = batch.model, batch.segment
    base = trace(model, segment, batch.corrupted) if means is None else mean_trace(batch, means)
    sources = max((len(plan.into_logits) for plan in plans), default=0)
    room = batch.clean.new_empty(sources, *batch.clean.shape, dtype=model.dtype)
    for row in rows:
        if row == 0:
            yield batch.measure(final_residual(model, segment, batch.clean))
        elif row == 1:
            yield batch.measure(base.final)
        else:
            yield batch.measure(run_circuit(model, segment, batch.clean, base, plans[row - 2], room))


def patch(
    model: Model,
    pairs: Sequence[Pair | AlignedPair],
    circuits: Sequence[Circuit],
    *,
    ablation: Ablation = "corrupted",
    metric: str | Metric | None = None,
    batch_size: int | None = None,
    checkpoint: Checkpoint | None = None,
) -> NDArray[np.float32]:
    """The metric per pair, [2 + circuits, pairs]: with every edge, with none, and with each circuit's."""
    if ablation not in get_args(Ablation):
        raise messages.unknown("ablation", ablation, get_args(Ablation))
    for circuit in circuits:
        require_same_graph(model.graph, circuit.graph)
    batcher = Batcher(model, pairs, metric)
    batches = plan_batches(model, batcher.pairs, batcher.shared, None, batch_size)
    checkpoint = own_part(checkpoint)
    means = mean_outputs(batcher, batches, checkpoint.child("means")) if ablation == "mean" else None
    plans = [Plan.of(model, circuit, base_is_a_run=means is None) for circuit in circuits]
    return measure_rows(
        batcher,
        batches,
        2 + len(plans),
        lambda batch, rows: patch_batch(batch, plans, rows, means),
        checkpoint,
    )


@dataclass(frozen=True)
class Faithfulness:
    """Means of the metric over the pairs. Under mean ablation `corrupted` is the run that keeps no edge."""

    clean: float
    corrupted: float
    patched: float

    @property
    def value(self) -> float:
        """Equation 5; NaN if the model does not tell the prompts apart."""
        gap = self.clean - self.corrupted
        return (self.patched - self.corrupted) / gap if gap else math.nan


def _results(values: NDArray[np.float32]) -> list[Faithfulness]:
    clean, corrupted, *patched = values.mean(axis=1, dtype=np.float64).tolist()
    return [Faithfulness(clean, corrupted, mean) for mean in patched]


def faithfulness(
    model: Model,
    pairs: Sequence[Pair | AlignedPair],
    circuit: Circuit,
    *,
    ablation: Ablation = "corrupted",
    metric: str | Metric | None = None,
    batch_size: int | None = None,
) -> Faithfulness:
    """Run the clean prompts with every edge outside the circuit ablated.

    `metric` is as for `attribute`. Pass `scores.metric` to measure as the circuit was found.
    """
    return _results(patch(model, pairs, [circuit], ablation=ablation, metric=metric, batch_size=batch_size))[
        0
    ]


def cross_faithfulness(
    model: Model,
    tasks: Mapping[str, Sequence[Pair | AlignedPair]],
    circuits: Mapping[str, Circuit],
    *,
    ablation: Ablation = "corrupted",
    metric: str | Metric | None = None,
    batch_size: int | None = None,
) -> pd.DataFrame:
    """Raw faithfulness of every circuit (rows) on every task (columns)."""
    columns = {}
    for task, pairs in tasks.items():
        values = patch(
            model, pairs, list(circuits.values()), ablation=ablation, metric=metric, batch_size=batch_size
        )
        columns[task] = [result.value for result in _results(values)]
    return pd.DataFrame(columns, index=list(circuits)).rename_axis(index="circuit", columns="task")
