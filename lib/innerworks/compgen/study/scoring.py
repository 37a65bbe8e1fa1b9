"""Step 4: score a base model and its masks, and erase each concept from it and from its subnetworks."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import pandas as pd
import torch

from innerworks.compgen import messages
from innerworks.compgen.analysis import accuracy
from innerworks.compgen.analysis.causal import NOTHING, Analysis, Row, Tables
from innerworks.compgen.analysis.scrubbing import Network, TrainingModeNetwork
from innerworks.compgen.concepts import concepts_of
from innerworks.compgen.corpus import Corpus
from innerworks.compgen.masks import load_mask, subnetwork
from innerworks.compgen.seq2seq.model import Transformer
from innerworks.compgen.study.layout import BASE, CORPUS, FINAL, SUBNETWORK, Cell
from innerworks.compgen.study.subnetworks import Mask, plan_masks
from innerworks.pipeline.devices import choose_device
from innerworks.pipeline.files import write_json, write_table
from innerworks.pipeline.params.compgen import CompgenParams
from innerworks.pipeline.progress import progress
from innerworks.pipeline.resume import Checkpoint


@dataclass
class _Scoring:
    """Collects the rows of every table, in parts that a killed run does not repeat."""

    params: CompgenParams
    cell: Cell
    corpus: Corpus
    device: torch.device
    checkpoint: Checkpoint
    tables: Tables = field(default_factory=lambda: defaultdict(list))

    def add(self, keys: Row, compute: Callable[[], Tables]) -> None:
        """Add the rows of one part, each starting with `keys`, which also name the part's checkpoint."""
        kept = self.checkpoint.child("_".join(map(str, keys.values())))
        if saved := kept.load():
            tables = saved[1]
        else:
            kept.save({}, tables := compute())
        for name, rows in tables.items():
            self.tables[name] += [keys | row for row in rows]

    def score(self, model: Transformer, split: str, *, in_detail: bool) -> Tables:
        """Exact match; in detail, also by kind of sentence and with every output."""
        if not in_detail:
            return {"accuracy": [accuracy.score(model, self.corpus[split], self.cell.task)]}
        predicted = accuracy.predictions(model, self.corpus[split], self.cell.task)
        return {
            "accuracy": [accuracy.summary(predicted)],
            "breakdown": accuracy.breakdown(predicted),
            "predictions": [dict(zip(predicted, row, strict=True)) for row in predicted.to_numpy().tolist()],
        }

    def score_base(self, at: float) -> None:
        """One checkpoint on the test set and on every pattern."""
        model = Transformer.load(self.cell.model_file(at), self.device)
        splits = ["test", *(f"{pattern}.gen" for pattern in self.corpus.patterns_of(self.cell.task))]
        for split in ["validation", *splits] if at == FINAL else splits:
            keys = {"model": BASE, "pattern": None, "progress": at, "split": split}
            self.add(keys, partial(self.score, model, split, in_detail=at == FINAL and split in splits))

    def score_mask(self, mask: Mask) -> None:
        """One mask on the test set and on its own pattern."""
        theta = load_mask(self.cell.mask_file(mask.name), self.device)
        model, gen = subnetwork(mask.model(self.cell, self.device), theta), f"{mask.pattern}.gen"
        keys = {"model": mask.kind, "pattern": mask.pattern, "progress": mask.progress}
        in_table_2 = mask == Mask(mask.pattern)
        for split in ("test", gen):
            self.add(keys | {"split": split}, partial(self.score, model, split, in_detail=in_table_2))
        if in_table_2:
            split = f"{mask.pattern}.validation"
            self.add(keys | {"split": split}, partial(self.score, model, split, in_detail=False))
        if mask.kind == "wrong_rule":
            wrong = partial(accuracy.score, model, self.corpus[gen], self.cell.task, wrong=True)
            self.add(keys | {"split": f"{mask.pattern}.wrong"}, lambda: {"accuracy": [wrong()]})
        if mask.progress == FINAL:
            self.tables["weights"] += [keys | row for row in accuracy.kept_weights(theta)]

    def scrub(self, pattern: str) -> None:
        """Erase each concept from the final base model, and from the subnetwork of every checkpoint.

        The controls of erasure concern the last subnetwork, on which the paper's claims rest. The base model
        gets only the probe.
        """
        final = Transformer.load(self.cell.model_file(), self.device)
        seed, controls = self.cell.seed, self.params.controls.scrub.model_dump()
        analysis = Analysis(final, self.corpus, self.cell.task, pattern, **self.params.scrub.model_dump())
        for name, at in [(BASE, FINAL), *((SUBNETWORK, at) for at in (FINAL, *self.params.dynamics))]:
            keys = {"model": name, "pattern": pattern, "progress": at}
            noisy = None
            if name == BASE:
                network, wanted = Network(final), {"probe": controls["probe"]}
            else:
                mask = Mask(pattern, progress=at)
                theta = load_mask(self.cell.mask_file(mask.name), self.device)
                network = Network(mask.model(self.cell, self.device), theta)
                wanted = controls if at == FINAL else {}
                if wanted.get("training_mode"):
                    noisy = TrainingModeNetwork(final, theta, self.params.train.dropout, seed)
            self.add(keys | {"concept": NOTHING}, partial(analysis.unscrubbed, network, noisy))
            for concept in progress(concepts_of(pattern), f"{messages.SCRUBBING} {pattern}.{name}.at-{at}"):
                erase = partial(analysis.erase, network, concept, wanted, seed=seed, in_training_mode=noisy)
                self.add(keys | {"concept": concept}, erase)


def score_and_scrub(
    params: CompgenParams,
    cell: Cell,
    *,
    device: str | torch.device = "auto",
    checkpoint: Checkpoint | None = None,
) -> None:
    """Measure all that the study asks of one base model and its masks, and write it to `cell.results`."""
    corpus = Corpus.load(cell.root / CORPUS)
    work = _Scoring(params, cell, corpus, choose_device(device), checkpoint or Checkpoint())
    for at in progress([FINAL, *params.dynamics], messages.SCORING_BASE_MODELS):
        work.score_base(at)
    for mask in progress(plan_masks(params, corpus, cell.task), messages.SCORING_SUBNETWORKS):
        work.score_mask(mask)
    if corpus.has_labels:
        for pattern in corpus.patterns_of(cell.task):
            work.scrub(pattern)
    else:
        messages.log_scrubbing_skipped()
    for name, rows in work.tables.items():
        write_table(cell.results / f"{name}.csv", pd.DataFrame(rows))
    write_json(cell.results / "tables.json", "compgen-tables", {"tables": list(work.tables)})
