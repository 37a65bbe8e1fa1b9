"""How much of a task's behaviour a circuit keeps."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from innerworks.circuits import messages
from innerworks.circuits.backends.base import Model
from innerworks.circuits.backends.native.batch import Batch, Batcher
from innerworks.circuits.backends.native.forward import final_residual, trace
from innerworks.circuits.backends.native.means import mean_outputs, mean_trace
from innerworks.circuits.backends.native.memory import plan_batches
from innerworks.circuits.backends.native.rewiring import Plan, run_circuit
from innerworks.circuits.methods.batching import Resumable, measure_rows, own_part
from innerworks.circuits.methods.preview import predict, warn_if_unlikely
from innerworks.circuits.metrics import WantedMetric, choose_metric
from innerworks.circuits.models.loading import as_it_is
from innerworks.circuits.pairs import AlignedPair, Pair
from innerworks.circuits.scores import Circuit, require_circuit, require_circuit_of

Ablation = Literal["corrupted", "mean"]


_PROBABILITY, _TOP, _CLEAN, _BASE, _CIRCUITS = range(5)
"""The rows that `patch_batch` measures: the two of `predict`, then the metric of each run."""


def patch_batch(
    batch: Batch, plans: Sequence[Plan], rows: Sequence[int], means: Tensor | None
) -> Iterator[Tensor]:
    """These rows, in ascending order. Each from `_CIRCUITS` on is a plan's."""
    model, segment = batch.model, batch.segment
    if rows[0] <= _CLEAN:
        clean = final_residual(model, segment, batch.clean)
        of_clean = [*predict(batch, clean), batch.measure(clean)]
        yield from (of_clean[row] for row in rows if row <= _CLEAN)
    base = trace(model, segment, batch.corrupted) if means is None else mean_trace(batch, means)
    if _BASE in rows:
        yield batch.measure(base.final)
    sources = max((plan.sources for plan in plans), default=0)
    room = batch.clean.new_empty(sources, *batch.clean.shape, dtype=model.dtype)
    for plan in (plans[row - _CIRCUITS] for row in rows if row >= _CIRCUITS):
        yield batch.measure(run_circuit(model, segment, batch.clean, base, plan, room))


def patch_and_predict(
    model: Model,
    pairs: Sequence[Pair | AlignedPair],
    circuits: Sequence[Circuit],
    *,
    ablation: Ablation = "corrupted",
    metric: WantedMetric = None,
    batch_size: int | None = None,
    checkpoint: Resumable = None,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """What `patch` gives, and the clean run's predictions for `preview.tabulate`."""
    if ablation not in get_args(Ablation):
        raise messages.unknown("ablation", ablation, get_args(Ablation))
    model = as_it_is(model)
    for circuit in circuits:
        require_circuit_of(model, circuit)
    batcher = Batcher(model, pairs, metric)
    batches = plan_batches(model, batcher.pairs, batcher.shared, None, batch_size)
    checkpoint = own_part(checkpoint, batcher, ablation, [circuit.digest for circuit in circuits])
    means = mean_outputs(batcher, batches, checkpoint.child("means")) if ablation == "mean" else None
    plans = [Plan.of(model, circuit, base_is_a_run=means is None) for circuit in circuits]
    values = measure_rows(
        batcher,
        batches,
        _CIRCUITS + len(plans),
        lambda batch, rows: patch_batch(batch, plans, rows, means),
        checkpoint,
    )
    warn_if_unlikely(model, batcher.pairs, values[:_CLEAN])
    return values[_CLEAN:], values[:_CLEAN]


def patch(
    model: Model, pairs: Sequence[Pair | AlignedPair], circuits: Sequence[Circuit], **options: Any
) -> NDArray[np.float32]:
    """The metric per pair, [2 + circuits, pairs]: with every edge, with none, and with each circuit's."""
    return patch_and_predict(model, pairs, circuits, **options)[0]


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


def each_faithfulness(
    model: Model,
    pairs: Sequence[Pair | AlignedPair],
    circuits: Sequence[Circuit],
    *,
    metric: WantedMetric = None,
    **options: Any,
) -> list[Faithfulness]:
    """`faithfulness` of several circuits, which share the clean and the corrupted run."""
    for circuit in circuits:
        require_circuit(circuit)
    pairs = as_it_is(model).align(pairs)
    if metric is None:
        for found_by in {circuit.metric for circuit in circuits} - {
            None,
            chosen := choose_metric(pairs).name,
        }:
            messages.warn_other_metric(found_by, chosen)
    return _results(patch(model, pairs, circuits, metric=metric, **options))


def faithfulness(
    model: Model,
    pairs: Sequence[Pair | AlignedPair],
    circuit: Circuit,
    *,
    ablation: Ablation = "corrupted",
    metric: WantedMetric = None,
    batch_size: int | None = None,
) -> Faithfulness:
    """Run the clean prompts with every edge outside the circuit ablated.

    `metric` is as for `attribute`. Pass `circuit.metric` to measure as the circuit was found.
    """
    return each_faithfulness(
        model, pairs, [circuit], ablation=ablation, metric=metric, batch_size=batch_size
    )[0]


def cross_faithfulness(
    model: Model,
    tasks: Mapping[str, Sequence[Pair | AlignedPair]],
    circuits: Mapping[str, Circuit],
    *,
    ablation: Ablation = "corrupted",
    metric: WantedMetric = None,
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
