"""How fast a mask learns a pattern in a base model, and in its twins.

In the end a mask learns the pattern in all of them, so only the speed tells them apart. Every curve has the
settings and the number of steps of the study's own masks, and the same batches. It is scored at steps that
are evenly spaced on a log scale. So its mean rises by as much whenever learning gets twice as fast.
"""

import math
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from innerworks.compgen.data.corpus import Corpus
from innerworks.compgen.data.readings import BACKWARDS, RIGHT, SHIFTED, read_as
from innerworks.compgen.seq2seq.decoding import exact_match
from innerworks.compgen.seq2seq.masks import COPIES, gated_weights, mask_training, subnetwork
from innerworks.compgen.seq2seq.model import Transformer
from innerworks.compgen.seq2seq.training import training_sentences, weight_training
from innerworks.compgen.study.accuracy import Row
from innerworks.compgen.study.layout import (
    BASE,
    CORPUS,
    FINE_TUNING,
    MISSED,
    NEGATIVE,
    SHAM,
    Cell,
    checked_origin,
)
from innerworks.compgen.study.params import CompgenParams
from innerworks.compgen.study.twins import TwinSentences
from innerworks.core import workers
from innerworks.core.devices import choose_device
from innerworks.core.environment import environment
from innerworks.core.files import write_json, write_table
from innerworks.core.precision import plain_arithmetic
from innerworks.core.resume import Checkpoint
from innerworks.probing.gates import Gates
from innerworks.probing.masks import split_like
from innerworks.probing.optimise import Schedule, number_type

_GATES: tuple[Gates, ...] = ("mean", "rounded")


@dataclass(frozen=True)
class _Curve:
    """One model that learns one rule for one pattern, by a mask or else by fine-tuning."""

    pattern: str
    model: str
    rule: str = RIGHT
    tunes: bool = False


def stops(steps: int) -> list[int]:
    """List the steps after which a curve is scored: 0, and two for each doubling from a sixteenth on."""
    return sorted({0, *(max(1, round(steps / 2 ** (halves / 2))) for halves in range(9))})


class _Curves:
    """Follows the curves of one cell."""

    def __init__(self, params: CompgenParams, cell: Cell, device: torch.device) -> None:
        self.params, self.cell, self.device = params, cell, device
        self.sentences = TwinSentences(params, Corpus.load(cell.root / CORPUS), cell.task)
        self.groups = cache(self._groups)

    def _models(self, pattern: str) -> list[str]:
        twins = self.sentences.twins
        return [BASE, *(twin for twin in twins if twin != NEGATIVE or self.sentences.has_negative(pattern))]

    def _load(self, name: str) -> Transformer:
        file = self.cell.model_file() if name == BASE else self.cell.twin_file(name)
        return Transformer.load(file, self.device)

    def plan(self) -> Iterator[_Curve]:
        """Yield every curve, in the order of the table's rows."""
        for pattern in self.sentences.patterns if self.sentences.twins else ():
            yield from (_Curve(pattern, model) for model in self._models(pattern))
            if self.sentences.has_negative(pattern):
                yield from (_Curve(pattern, BASE, rule) for rule in (BACKWARDS, SHIFTED))
            yield from (
                _Curve(pattern, model, tunes=True) for model in self._models(pattern) if model != SHAM
            )

    def _groups(self, pattern: str) -> dict[str, np.ndarray]:
        """Flag the scored sentences: all, those that no whole model gets right, and each construction."""
        examples = self.sentences.of(pattern, "gen")[: self.params.twins.curves.sentences]
        right = read_as(examples, self.cell.task, RIGHT)
        solved = [exact_match(self._load(name), right, any_target=True) for name in self._models(pattern)]
        constructions = np.array([example.construction for example in examples])
        groups = {"all": np.ones(len(examples), dtype=bool), MISSED: ~np.any(solved, axis=0)}
        return groups | {str(name): constructions == name for name in np.unique(constructions)}

    def _schedule(self, curve: _Curve, sentences: int) -> Schedule:
        """The masks' schedule, with the same steps over fewer sentences."""
        given = Schedule(**self.params.masks.schedule())
        steps = given.steps(len(self.sentences.corpus[f"{curve.pattern}.mask"]))
        scale = steps / math.ceil(sentences / given.batch_size) / given.epochs
        schedule = replace(given, epochs=given.epochs * scale, warmup_epochs=given.warmup_epochs * scale)
        rate = self.params.twins.curves.tuning_rate
        return replace(schedule, learning_rate=rate) if curve.tunes else schedule

    def follow(self, curve: _Curve, kept: Checkpoint) -> list[Row]:
        """Learn one curve's rule, and return rows for each stop, way of reading and group of sentences."""
        model, task, seed, masks = self._load(curve.model), self.cell.task, self.cell.seed, self.params.masks
        groups = {name: flags for name, flags in self.groups(curve.pattern).items() if flags.any()}
        scored = read_as(self.sentences.of(curve.pattern, "gen")[: len(groups["all"])], task, curve.rule)
        training = read_as(self.sentences.halves(curve.pattern)[1], task, curve.rule)
        schedule = self._schedule(curve, len(training))
        batches = training_sentences(model, training, schedule, COPIES)
        if curve.tunes:
            optimiser, objective = weight_training(model, batches, schedule, seed)
        else:
            settings = masks.model_dump(include={"penalty", "penalty_mean", "initial_theta"})
            optimiser, objective = mask_training(model, batches, schedule, seed, **settings)
        rows: list[Row] = saved[1]["rows"] if (saved := kept.child("rows").load()) else []

        def readings(step: int) -> Iterator[tuple[str, Transformer]]:
            if curve.tunes:
                yield FINE_TUNING, model
                return
            theta = split_like(optimiser.tensors["theta"].detach(), gated_weights(model))
            yield from ((gates, subnetwork(model, theta, gates) if step else model) for gates in _GATES)

        def score(step: int) -> None:
            for method, read in readings(step):
                matches = exact_match(read, scored, any_target=True)
                keys = {"pattern": curve.pattern, "model": curve.model, "rule": curve.rule, "method": method}
                for group, flags in groups.items():
                    found = {"sentences": int(flags.sum()), "exact_match": 100 * float(matches[flags].mean())}
                    rows.append(keys | {"step": step, "group": group} | found)
            kept.child("rows").save({}, {"rows": rows})

        if not rows:
            score(0)
        # A resumed run may pass a stop again.
        if due := {stop for stop in stops(schedule.steps(len(training))) if stop > rows[-1]["step"]}:
            label = f"Curve {curve.pattern}.{curve.model}"
            for done in optimiser.run(objective, batches, seed, kept.child("training"), label):
                if done in due:
                    score(done)
        return rows


@plain_arithmetic()
def follow_curves(
    params: CompgenParams,
    cell: Cell,
    *,
    device: str | torch.device = "auto",
    checkpoint: Checkpoint | str | Path | None = None,
    check: bool = True,
) -> None:
    """Score masks as they learn in a base model and in its twins, and write the curves to `cell.curves`.

    In a group of workers, each curve is followed whole by one of them.

    Args:
        params, cell, device, checkpoint, check: As for `train_base_model`.
    """
    origin, device = checked_origin(params, cell, cell.curves, check=check), choose_device(device)
    facts, dtype = origin.facts(), number_type(device, params.masks.precision)
    kept = Checkpoint.of(checkpoint).keyed(facts, cell.seed, device.type, str(dtype))
    curves = _Curves(params, cell, device)
    plan = list(curves.plan())
    mine = {
        job: workers.alone(partial(curves.follow, plan[job], kept.child(str(job))))
        for job in workers.own_jobs([1] * len(plan))
    }
    parts = ChainMap(*workers.gather(mine))
    if workers.is_leader():
        origin.write(None)
        (cell.curves / "curves.csv").unlink(missing_ok=True)
        if plan:
            rows = [row for job in sorted(parts) for row in parts[job]]
            write_table(cell.curves / "curves.csv", pd.DataFrame(rows))
            write_json(cell.curves / "environment.json", "environment", environment(device, dtype))
        origin.write(facts)
