"""Step 2: train a base model, and keep the earlier checkpoints that `dynamics` names."""

import shutil
from pathlib import Path

import pandas as pd
import torch

from innerworks.compgen.data.corpus import pairs, read_split, split_file
from innerworks.compgen.seq2seq.model import Architecture
from innerworks.compgen.seq2seq.training import new_model, train
from innerworks.compgen.study.layout import CORPUS, Cell, checked_origin
from innerworks.compgen.study.params import CompgenParams
from innerworks.core import workers
from innerworks.core.devices import choose_device
from innerworks.core.environment import environment
from innerworks.core.files import atomic, write_json, write_table
from innerworks.core.resume import Checkpoint
from innerworks.probing.optimise import REPORT_EVERY, Schedule, number_type


def train_base_model(
    params: CompgenParams,
    cell: Cell,
    *,
    device: str | torch.device = "auto",
    checkpoint: Checkpoint | str | Path | None = None,
    compile: bool = False,
    check: bool = True,
) -> None:
    """Train on the stored `train` split, and write the checkpoints and the loss to `cell.models`.

    Args:
        params: The `compgen` section of params.yaml.
        cell: The task, the seed and the run's folder.
        device: Where to compute. "auto" takes a GPU if there is one.
        checkpoint: A folder for unfinished work, which only the same call takes up.
        compile: Whether steps go through `torch.compile`.
        check: Whether to refuse the earlier steps' files if they are stale. Stages leave that to DVC.
    """
    origin, device = checked_origin(params, cell, cell.models, check=check), choose_device(device)
    facts, dtype = origin.facts(), number_type(device, params.train.precision)
    how = [device.type, str(dtype), workers.count(), compile]
    checkpoint = Checkpoint.of(checkpoint).keyed(facts, cell.task, cell.seed, how)
    sentences = pairs(read_split(split_file(cell.root / CORPUS, "train")), cell.task)
    model = new_model(sentences, Architecture(**params.architecture.model_dump()), cell.seed).to(device)
    schedule = Schedule(**params.train.model_dump())
    steps = schedule.steps(len(sentences))
    # DVC empties `cell.models` before a run resumes, so earlier checkpoints wait beside the saved state.
    waiting = checkpoint.path or cell.models

    def keep_checkpoints(done: int) -> None:
        for share in params.dynamics:
            if done == max(1, round(share * steps)) and workers.is_leader():
                model.save(waiting / cell.model_file(share).name)

    if workers.is_leader():
        origin.write(None)
    losses = train(
        model,
        sentences,
        schedule,
        seed=cell.seed,
        checkpoint=checkpoint,
        after_step=keep_checkpoints,
        compile=compile,
    )
    if workers.is_leader():
        model.save(cell.model_file())
        for file in map(cell.model_file, params.dynamics):
            with atomic(file) as partial:
                shutil.copyfile(waiting / file.name, partial)
        ends = [min(steps, REPORT_EVERY * (number + 1)) for number in range(len(losses))]
        epochs = [schedule.epochs * end / steps for end in ends]
        write_table(cell.models / "loss.csv", pd.DataFrame({"epoch": epochs, "loss": losses}))
        write_json(cell.models / "environment.json", "environment", environment(device, dtype))
        origin.write(facts)
    workers.gather(None)  # no worker goes on to read the files before they are there
