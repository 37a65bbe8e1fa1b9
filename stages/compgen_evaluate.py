"""Score one base model and its subnetworks, and scrub them. Arguments: task, seed."""

import logging
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import pandas as pd

from innerworks.compgen import accuracy
from innerworks.compgen.causal import NOTHING, Analysis, Row, Tables
from innerworks.compgen.corpus import Corpus
from innerworks.compgen.data.labels import concepts
from innerworks.compgen.design import CORPUS, FINAL, SUBNETWORK, Cell, Mask, patterns, plan_masks
from innerworks.compgen.masks import load_mask, subnetwork, with_random_layers
from innerworks.compgen.model import Transformer
from innerworks.compgen.scrubbing import Subject, TrainingModeSubject
from innerworks.pipeline.files import write_json, write_table
from innerworks.pipeline.progress import progress
from innerworks.pipeline.stage import Run, run_stage

logger = logging.getLogger("innerworks")

BASE = "base"


class Evaluation:
    """Collects the rows of every table, in parts that a killed run does not repeat."""

    def __init__(self, run: Run) -> None:
        self.run, self.params, self.cell = run, run.params.compgen, Cell.from_args(run.args)
        self.corpus = Corpus.load(CORPUS)
        self.tables: Tables = defaultdict(list)

    def add(self, keys: Row, compute: Callable[[], Tables]) -> None:
        kept = self.run.checkpoint("_".join(map(str, keys.values())))
        if saved := kept.load():
            tables = saved[1]
        else:
            kept.save({}, tables := compute())
        for name, rows in tables.items():
            self.tables[name] += [keys | row for row in rows]

    def model(self, at: float = FINAL) -> Transformer:
        return Transformer.load(self.cell.model_file(at), self.run.device)

    def score(self, model: Transformer, split: str, *, in_detail: bool) -> Tables:
        if not in_detail:
            return {"accuracy": [accuracy.score(model, self.corpus[split], self.cell.task)]}
        predicted = accuracy.predictions(model, self.corpus[split], self.cell.task)
        return {
            "accuracy": [accuracy.summary(predicted)],
            "breakdown": accuracy.breakdown(predicted),
            "predictions": [dict(zip(predicted, row, strict=True)) for row in predicted.to_numpy().tolist()],
        }

    def score_base(self, at: float) -> None:
        model = self.model(at)
        splits = ["test", *(f"{pattern}.gen" for pattern in patterns(self.corpus, self.cell.task))]
        for split in ["validation", *splits] if at == FINAL else splits:
            keys = {"model": BASE, "pattern": None, "progress": at, "split": split}
            self.add(keys, partial(self.score, model, split, in_detail=at == FINAL and split in splits))

    def score_mask(self, mask: Mask) -> None:
        theta, model = load_mask(self.cell.mask_file(mask), self.run.device), self.model(mask.progress)
        if mask.kind == "random_layers":
            model = with_random_layers(model, self.cell.seed)
        model, gen = subnetwork(model, theta), f"{mask.pattern}.gen"
        keys = {"model": mask.kind, "pattern": mask.pattern, "progress": mask.progress}
        main = mask == Mask(mask.pattern)
        for split in ("test", gen):
            self.add(keys | {"split": split}, partial(self.score, model, split, in_detail=main))
        if main:
            split = f"{mask.pattern}.validation"
            self.add(keys | {"split": split}, partial(self.score, model, split, in_detail=False))
        if mask.kind == "wrong_rule":
            wrong = partial(accuracy.score, model, self.corpus[gen], self.cell.task, wrong=True)
            self.add(keys | {"split": f"{mask.pattern}.wrong"}, lambda: {"accuracy": [wrong()]})
        if mask.progress == FINAL:
            self.tables["weights"] += [keys | row for row in accuracy.kept_weights(theta)]

    def scrub(self, pattern: str) -> None:
        """The controls of erasure concern the paper's subject, the last checkpoint's subnetwork."""
        final, seed, controls = self.model(), self.cell.seed, self.params.controls.scrub.model_dump()
        analysis = Analysis(final, self.corpus, self.cell.task, pattern, **self.params.scrub.model_dump())
        for name, at in [(BASE, FINAL), *((SUBNETWORK, at) for at in (FINAL, *self.params.dynamics))]:
            keys = {"model": name, "pattern": pattern, "progress": at}
            noisy = None
            if name == BASE:
                subject, wanted = Subject(final), {"probe": controls["probe"]}
            else:
                theta = load_mask(self.cell.mask_file(Mask(pattern, progress=at)), self.run.device)
                subject, wanted = Subject(self.model(at), theta), controls if at == FINAL else {}
                if wanted.get("training_mode"):
                    noisy = TrainingModeSubject(final, theta, self.params.train.dropout, seed)
            self.add(keys | {"concept": NOTHING}, partial(analysis.unscrubbed, subject, noisy))
            for concept in progress(concepts(pattern), f"Scrubbing {pattern}.{name}.at-{at}"):
                erase = partial(analysis.erase, subject, concept, wanted, seed=seed, in_training_mode=noisy)
                self.add(keys | {"concept": concept}, erase)


def main(run: Run) -> None:
    work = Evaluation(run)
    params, cell, corpus = work.params, work.cell, work.corpus
    for at in progress([FINAL, *params.dynamics], "Scoring base models"):
        work.score_base(at)
    masks = plan_masks(corpus, cell.task, params.dynamics, params.controls.masks.model_dump())
    for mask in progress(masks, "Scoring subnetworks"):
        work.score_mask(mask)
    if corpus.has_labels:
        for pattern in patterns(corpus, cell.task):
            work.scrub(pattern)
    else:
        logger.info("The corpus has no trees, so concept scrubbing is skipped.")
    for name, rows in work.tables.items():
        write_table(cell.results / f"{name}.csv", pd.DataFrame(rows))
    write_json(cell.results / "tables.json", "compgen-tables", {"tables": list(work.tables)})


if __name__ == "__main__":
    run_stage(main)
