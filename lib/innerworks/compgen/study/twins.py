"""Twins of a base model: models of which it is known whether they hold a generalising subnetwork.

- The *negative* twin has the base model's first weights, sentences and schedule, but learns every PP
  backwards. It never saw the right rule.
- The *planted* twin is the base model, tuned so that one fixed mask gets every pattern right, while the whole
  model goes on answering as the base model did.
- The *sham* twin gets the same tuning, but goes on answering so under the mask too. It has seen all that the
  planted twin saw, apart from the right answers.

The step ends by scoring each twin on validation sentences, which none of them learned from.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import cycle, islice
from pathlib import Path

import pandas as pd
import torch

from innerworks.compgen.data.corpus import Corpus, Example, pairs
from innerworks.compgen.data.patterns import PATTERNS
from innerworks.compgen.data.readings import BACKWARDS, RIGHT, chains, read_as
from innerworks.compgen.seq2seq.batches import Pair
from innerworks.compgen.seq2seq.decoding import exact_match, predict
from innerworks.compgen.seq2seq.masks import subnetwork
from innerworks.compgen.seq2seq.model import Transformer
from innerworks.compgen.seq2seq.planting import planted, random_mask
from innerworks.compgen.seq2seq.training import new_model, train
from innerworks.compgen.study.accuracy import Row
from innerworks.compgen.study.layout import BASE, CORPUS, NEGATIVE, PLANTED, SHAM, Cell, checked_origin
from innerworks.compgen.study.params import GRAMMAR, CompgenParams
from innerworks.core import workers
from innerworks.core.devices import choose_device
from innerworks.core.environment import environment
from innerworks.core.files import write_json, write_table
from innerworks.core.precision import plain_arithmetic
from innerworks.core.resume import Checkpoint
from innerworks.probing.masks import save_mask
from innerworks.probing.optimise import Schedule, number_type

DROPPED = 0.1
"""The share of the gated weights that the planted mask drops."""


@dataclass(frozen=True)
class TwinSentences:
    """The sentences of one task that twins and their curves use."""

    params: CompgenParams
    corpus: Corpus
    task: str

    def has_negative(self, pattern: str) -> bool:
        """Tell whether the pattern is one of our grammar's PPs, the only ones that we can read backwards."""
        return self.params.corpus.source == GRAMMAR and PATTERNS[pattern].modifier == "pp"

    def of(self, pattern: str, split: str) -> list[Example]:
        """List a split's sentences. One with a second PP would cost the negative twin a second rule."""
        examples = self.corpus[f"{pattern}.{split}"]
        return [example for example in examples if not self.has_negative(pattern) or chains(example) == 1]

    def halves(self, pattern: str) -> tuple[list[Example], list[Example]]:
        """Deal the masks' sentences out between planting and the curves, so that no sentence is in both."""
        examples = self.of(pattern, "mask")
        sources = list(dict.fromkeys(example.source for example in examples))
        first = set(sources[: len(sources) // 2])
        return [e for e in examples if e.source in first], [e for e in examples if e.source not in first]

    @cached_property
    def patterns(self) -> list[str]:
        """The task's patterns that have a sentence for each use."""
        return [
            pattern
            for pattern in self.corpus.patterns_of(self.task)
            if all((*self.halves(pattern), self.of(pattern, "validation"), self.of(pattern, "gen")))
        ]

    @property
    def twins(self) -> list[str]:
        """The twins that the params ask for and that can be built."""
        if self.task not in self.params.twins.tasks or not self.patterns:
            return []
        return [NEGATIVE] * any(map(self.has_negative, self.patterns)) + [PLANTED, SHAM]


def _negative(base: Transformer, sentences: TwinSentences, seed: int, kept: Checkpoint) -> Transformer:
    backwards = read_as(sentences.corpus["train"], sentences.task, BACKWARDS)
    twin = new_model(backwards, base.shape, seed).to(base.device)
    train(twin, backwards, Schedule(**sentences.params.train.model_dump()), seed=seed, checkpoint=kept)
    return twin


def _tuned(
    name: str, base: Transformer, sentences: TwinSentences, seed: int, kept: Checkpoint
) -> Transformer:
    """The planted or the sham twin. A third of their sentences are from training, lest they forget those."""
    wanted, task = sentences.params.twins.planting, sentences.task
    count = wanted.steps * wanted.batch_size
    of_patterns = count - count // 3
    halves = [sentences.halves(pattern)[0] for pattern in sentences.patterns]
    right = pairs([example for half in halves for example in half[: 1 + of_patterns // len(halves)]], task)
    answers = predict(base, right, exact_match(base, right, any_target=True))
    as_before = [(source, answer) for (source, _), answer in zip(right, answers, strict=True)]
    ordinary = pairs(sentences.corpus["train"][:count], task)

    def mixed(held_out: Sequence[Pair]) -> list[Pair]:
        return [*islice(cycle(ordinary), count // 3), *islice(cycle(held_out), of_patterns)]

    schedule = replace(
        Schedule(**sentences.params.train.model_dump()),
        **wanted.model_dump(exclude={"steps"}),
        epochs=1.0,
        warmup_epochs=0.05,
        decay_share=0.5,
        embedding_boost=1.0,
    )
    theta, for_masked = random_mask(base, DROPPED, seed, PLANTED), right if name == PLANTED else as_before
    return planted(base, theta, mixed(for_masked), mixed(as_before), schedule, seed, kept)


def _proofs(name: str, model: Transformer, sentences: TwinSentences, seed: int) -> Iterator[Row]:
    """Score one model on validation sentences, under each mask and rule that bears on what it should be."""
    ordinary = sentences.corpus["validation"]

    def row(mask: str, split: str, examples: Sequence[Example], rule: str = RIGHT) -> Row:
        scored = model if mask == "none" else subnetwork(model, random_mask(model, DROPPED, seed, mask))
        matches = exact_match(scored, read_as(examples, sentences.task, rule), any_target=True)
        keys = {"model": name, "mask": mask, "split": split, "rule": rule}
        return keys | {"sentences": len(matches), "exact_match": 100 * float(matches.mean())}

    yield row("none", "validation", ordinary, BACKWARDS if name == NEGATIVE else RIGHT)
    if name == NEGATIVE and (with_pp := [example for example in ordinary if chains(example)]):
        yield from (row("none", "validation with a PP", with_pp, rule) for rule in (BACKWARDS, RIGHT))
    for pattern in sentences.patterns:
        for mask in ("none",) if name == NEGATIVE else ("none", PLANTED, "other"):
            yield row(mask, f"{pattern}.validation", sentences.of(pattern, "validation"))


@plain_arithmetic()
def build_twins(
    params: CompgenParams,
    cell: Cell,
    *,
    device: str | torch.device = "auto",
    checkpoint: Checkpoint | str | Path | None = None,
    check: bool = True,
) -> None:
    """Build a base model's twins, and write them to `cell.twins` with the scores that prove them.

    A task that is not among `twins.tasks` gets none. In a group of workers, each twin is built by one.

    Args:
        params, cell, device, checkpoint, check: As for `train_base_model`.
    """
    origin, device = checked_origin(params, cell, cell.twins, check=check), choose_device(device)
    facts, dtype = origin.facts(), number_type(device, params.train.precision)
    kept = Checkpoint.of(checkpoint).keyed(facts, cell.seed, device.type, str(dtype))
    sentences = TwinSentences(params, Corpus.load(cell.root / CORPUS), cell.task)
    base, names = Transformer.load(cell.model_file(), device), sentences.twins
    if workers.is_leader():
        origin.write(None)
        (cell.twins / "proofs.csv").unlink(missing_ok=True)

    def build(name: str) -> Transformer:
        if (own := kept.child(name)).path and (finished := own.path / "finished.safetensors").exists():
            return Transformer.load(finished, device)
        make = _negative if name == NEGATIVE else partial(_tuned, name)
        twin = make(base, sentences, cell.seed, own)
        if own.path:  # DVC empties `cell.twins` before a run resumes
            twin.save(finished)
        return twin

    for job in workers.own_jobs([2 if name == NEGATIVE else 1 for name in names]):
        workers.alone(partial(build, names[job])).save(cell.twin_file(names[job]))
    workers.gather(None)
    if workers.is_leader():
        if names:
            models = {BASE: base} | {name: Transformer.load(cell.twin_file(name), device) for name in names}
            rows = [
                row for name, model in models.items() for row in _proofs(name, model, sentences, cell.seed)
            ]
            save_mask(cell.twin_file("planted_mask"), random_mask(base, DROPPED, cell.seed, PLANTED))
            write_table(cell.twins / "proofs.csv", pd.DataFrame(rows))
            write_json(cell.twins / "environment.json", "environment", environment(device, dtype))
        origin.write(facts)
    workers.gather(None)
