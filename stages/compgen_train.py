"""Train one base model, keeping the checkpoints that `compgen.dynamics` names. Arguments: task, seed."""

import shutil

import pandas as pd

from innerworks.compgen.corpus import Corpus
from innerworks.compgen.design import CORPUS, Cell, pairs
from innerworks.compgen.model import Architecture
from innerworks.compgen.optimise import REPORT_EVERY, Schedule
from innerworks.compgen.training import new_model, train
from innerworks.pipeline import workers
from innerworks.pipeline.environment import environment
from innerworks.pipeline.errors import InputError
from innerworks.pipeline.files import atomic, write_json, write_table
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run) -> None:
    params, cell, corpus = run.params.compgen, Cell.from_args(run.args), Corpus.load(CORPUS)
    if cell.task not in corpus.tasks:
        raise InputError(
            f"The corpus has no {cell.task} targets. Set compgen.tasks to [{', '.join(corpus.tasks)}]."
        )
    sentences = pairs(corpus["train"], cell.task)
    model = new_model(sentences, Architecture(**params.architecture.model_dump()), cell.seed).to(run.device)
    schedule = Schedule(**params.train.model_dump())
    steps = schedule.steps(len(sentences))

    def keep_checkpoints(done: int) -> None:
        for share in params.dynamics:
            if done == max(1, round(share * steps)) and workers.is_leader():
                model.save(run.scratch / cell.model_file(share).name)

    checkpoint = run.checkpoint("training")
    losses = train(
        model, sentences, schedule, seed=cell.seed, checkpoint=checkpoint, after_step=keep_checkpoints
    )
    if not workers.is_leader():
        return
    model.save(cell.model_file())
    for file in map(cell.model_file, params.dynamics):
        with atomic(file) as partial:
            shutil.copyfile(run.scratch / file.name, partial)
    ends = [min(steps, REPORT_EVERY * (number + 1)) for number in range(len(losses))]
    epochs = [schedule.epochs * end / steps for end in ends]
    write_table(cell.models / "loss.csv", pd.DataFrame({"epoch": epochs, "loss": losses}))
    write_json(cell.models / "environment.json", "environment", environment(run.device))


if __name__ == "__main__":
    run_stage(main, parallel=True)
