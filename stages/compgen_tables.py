"""Gather the results of every task and seed into metrics/."""

from pathlib import Path

from innerworks.compgen import tables
from innerworks.compgen.design import CORPUS, Cell
from innerworks.pipeline.files import write_metrics, write_table, write_text
from innerworks.pipeline.stage import Run, run_stage

METRICS = Path("metrics/compgen")


def main(run: Run) -> None:
    params = run.params.compgen
    cells = [Cell(task, seed) for task in params.tasks for seed in params.seeds]
    collected = {name: tables.collect(name, cells, params.train.epochs) for name in tables.COLUMNS}
    for name, table in (collected | {"loss": tables.losses(cells)}).items():
        write_table(METRICS / f"{name}.csv", table)
    for file in (CORPUS / "corpus.csv", CORPUS / "unknown_words.csv", cells[0].models / "environment.json"):
        write_text(METRICS / file.name, file.read_text(encoding="utf-8"))
    write_metrics("metrics/compgen.json", "compgen", tables.headline(collected["accuracy"]))


if __name__ == "__main__":
    run_stage(main)
