"""How much of a task's behaviour a circuit keeps."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from innerworks.circuits.engine.architecture import Model
from innerworks.circuits.engine.batch import Batch, Batcher
from innerworks.circuits.engine.forward import final_residual, trace
from innerworks.circuits.engine.means import mean_outputs, mean_trace
from innerworks.circuits.engine.memory import halving, plan_batches
from innerworks.circuits.engine.rewiring import Plan, run_circuit
from innerworks.circuits.pairs import AlignedPair, Pair
from innerworks.circuits.scores import Circuit, require_same_graph
from innerworks.pipeline import workers
from innerworks.pipeline.errors import InputError
from innerworks.pipeline.progress import progress
from innerworks.pipeline.resume import Checkpoint

Ablation = Literal["corrupted", "mean"]
Measure = Callable[[Batch, Sequence[int]], Iterator[Tensor]]
"""Yields, for each of the rows that it is asked for, the metric of every pair in the batch."""


@torch.no_grad()
def measure_rows(
    batcher: Batcher, batches: Sequence[list[int]], rows: int, measure: Measure, checkpoint: Checkpoint
) -> NDArray[np.float32]:
    """[rows, pairs] from all workers. Work is kept row by row, so little is lost even with many circuits."""
    shape = (rows, len(batcher.pairs))
    fresh = {"values": torch.zeros(shape), "done": torch.zeros(shape, dtype=torch.bool)}
    state, _ = checkpoint.load() or (fresh, {})

    def fill(indices: list[int]) -> None:
        missing = [row for row in range(rows) if not state["done"][row, indices].all()]
        if not missing:
            return
        results = zip(missing, measure(batcher(indices), missing), strict=True)
        for row, values in progress(results, f"patching {len(indices)} pairs", total=len(missing)):
            state["values"][row, indices], state["done"][row, indices] = values.cpu(), True
            if checkpoint.due():
                checkpoint.save(state)

    for batch in progress(batches, "batches") if len(batches) > 1 else batches:
        list(halving(fill, batch))
    checkpoint.save(state)
    values = workers.sum_across(state["values"])
    if not values.isfinite().all():
        raise InputError(f"The model {batcher.model.name} gave logits that are not finite. Try float32.")
    return values.numpy()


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
            yield batch.metric(final_residual(model, segment, batch.clean))
        elif row == 1:
            yield batch.metric(base.final)
        else:
            yield batch.metric(run_circuit(model, segment, batch.clean, base, plans[row - 2], room))


def patch(
    model: Model,
    pairs: Sequence[Pair | AlignedPair],
    circuits: Sequence[Circuit],
    *,
    ablation: Ablation = "corrupted",
    batch_size: int | None = None,
    checkpoint: Checkpoint | None = None,
) -> NDArray[np.float32]:
    """The metric per pair, [2 + circuits, pairs]: with every edge, with none, and with each circuit's."""
    if ablation not in ("corrupted", "mean"):
        raise InputError(f"The ablation is 'corrupted' or 'mean', not {ablation!r}.")
    for circuit in circuits:
        require_same_graph(model.graph, circuit.graph)
    batcher = Batcher(model, model.align(pairs))
    batches = plan_batches(model, batcher.pairs, batcher.shared, None, batch_size)
    checkpoint = (checkpoint or Checkpoint()).child(f"worker-{workers.rank()}")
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
    batch_size: int | None = None,
) -> Faithfulness:
    """Run the clean prompts with every edge outside the circuit ablated."""
    return _results(patch(model, pairs, [circuit], ablation=ablation, batch_size=batch_size))[0]


def cross_faithfulness(
    model: Model,
    tasks: Mapping[str, Sequence[Pair | AlignedPair]],
    circuits: Mapping[str, Circuit],
    *,
    ablation: Ablation = "corrupted",
    batch_size: int | None = None,
) -> pd.DataFrame:
    """Raw faithfulness of every circuit (rows) on every task (columns)."""
    columns = {}
    for task, pairs in tasks.items():
        values = patch(model, pairs, list(circuits.values()), ablation=ablation, batch_size=batch_size)
        columns[task] = [result.value for result in _results(values)]
    return pd.DataFrame(columns, index=list(circuits)).rename_axis(index="circuit", columns="task")
