"""Train one base model's masks: each pattern at each checkpoint, and the controls. Arguments: task, seed."""

from dataclasses import replace

from torch import Tensor

from innerworks.compgen.corpus import Corpus
from innerworks.compgen.design import CORPUS, Cell, Mask, pairs, plan_masks
from innerworks.compgen.masks import save_mask, train_mask, with_random_layers
from innerworks.compgen.model import Transformer
from innerworks.compgen.optimise import Schedule
from innerworks.pipeline import workers
from innerworks.pipeline.files import write_json
from innerworks.pipeline.stage import Run, run_stage


def fit(run: Run, cell: Cell, corpus: Corpus, mask: Mask) -> dict[str, Tensor]:
    params = run.params.compgen.masks
    schedule = Schedule(**params.model_dump(exclude={"penalty", "initial_theta"}))
    model = Transformer.load(cell.model_file(mask.progress), run.device)
    sentences = pairs(corpus[f"{mask.pattern}.mask"], cell.task, wrong=mask.kind == "wrong_rule")
    if mask.kind == "random_layers":
        model = with_random_layers(model, cell.seed)
    if mask.kind == "mixed":  # a third of the sentences are from training, and the steps stay as many
        own = len(sentences)
        sentences += pairs(corpus["train"][: own // 2], cell.task)
        scale = own / len(sentences)
        schedule = replace(
            schedule, epochs=schedule.epochs * scale, warmup_epochs=schedule.warmup_epochs * scale
        )
    return train_mask(
        model,
        sentences,
        schedule,
        penalty=params.penalty,
        initial_theta=params.initial_theta,
        seed=cell.seed,
        checkpoint=run.checkpoint(f"{mask.name}/training"),
        label=f"Mask {mask.name}",
    )


def main(run: Run) -> None:
    params, cell, corpus = run.params.compgen, Cell.from_args(run.args), Corpus.load(CORPUS)
    masks = plan_masks(corpus, cell.task, params.dynamics, params.controls.masks.model_dump())
    for mask in masks:
        finished = run.checkpoint(mask.name)
        saved = finished.load()
        theta = saved[0] if saved else fit(run, cell, corpus, mask)
        if workers.is_leader():
            finished.save(theta)
            save_mask(cell.mask_file(mask), theta)
    if workers.is_leader():  # also makes the folder when the corpus has no sentences for masks
        write_json(cell.masks / "masks.json", "compgen-masks", {"masks": [mask.name for mask in masks]})


if __name__ == "__main__":
    run_stage(main, parallel=True)
