"""Step 3: a subnetwork for each pattern at each checkpoint, and the control masks at the last."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from innerworks.compgen import messages
from innerworks.compgen.corpus import Corpus, pairs
from innerworks.compgen.masks import save_mask, train_mask, with_random_layers
from innerworks.compgen.seq2seq.model import Transformer
from innerworks.compgen.seq2seq.optimise import Schedule
from innerworks.compgen.study.layout import FINAL, MASK_SPLITS, SUBNETWORK, Cell
from innerworks.pipeline import workers
from innerworks.pipeline.devices import choose_device
from innerworks.pipeline.files import write_json
from innerworks.pipeline.params.compgen import CompgenParams, MaskParams
from innerworks.pipeline.resume import Checkpoint


@dataclass(frozen=True)
class Mask:
    """One mask of the study: what it learns from, how, and in which checkpoint."""

    pattern: str
    kind: str = SUBNETWORK
    """Or a switch of `controls.masks`: `random_layers`, `wrong_rule` or `mixed`."""
    progress: float = FINAL

    @property
    def name(self) -> str:
        """As in its file's name."""
        return f"{self.pattern}.{self.kind}.at-{self.progress}"

    def model(self, cell: Cell, device: torch.device) -> Transformer:
        """The model that this mask lies over."""
        model = Transformer.load(cell.model_file(self.progress), device)
        return with_random_layers(model, cell.seed) if self.kind == "random_layers" else model


def plan_masks(params: CompgenParams, corpus: Corpus, task: str) -> list[Mask]:
    """Every mask that the params ask for and the corpus has targets for."""
    masks = []
    for pattern in corpus.patterns:
        example = corpus[f"{pattern}.mask"][0]
        if task in example.targets:
            masks += [Mask(pattern, progress=progress) for progress in (FINAL, *sorted(params.dynamics))]
            masks += [
                Mask(pattern, kind)
                for kind, wanted in params.controls.masks.model_dump().items()
                if wanted and (kind != "wrong_rule" or task in example.wrong)
            ]
    return masks


def _fit(
    params: MaskParams, cell: Cell, corpus: Corpus, mask: Mask, device: torch.device, checkpoint: Checkpoint
) -> dict[str, Tensor]:
    schedule = Schedule(**params.model_dump(exclude={"penalty", "initial_theta"}))
    sentences = pairs(corpus[f"{mask.pattern}.mask"], cell.task, wrong=mask.kind == "wrong_rule")
    if mask.kind == "mixed":  # a third of the sentences are from training, and the steps stay as many
        own = len(sentences)
        sentences += pairs(corpus["train"][: own // 2], cell.task)
        scale = own / len(sentences)
        schedule = replace(
            schedule, epochs=schedule.epochs * scale, warmup_epochs=schedule.warmup_epochs * scale
        )
    return train_mask(
        mask.model(cell, device),
        sentences,
        schedule,
        penalty=params.penalty,
        initial_theta=params.initial_theta,
        seed=cell.seed,
        checkpoint=checkpoint,
        label=f"{messages.MASK} {mask.name}",
    )


def find_subnetworks(
    params: CompgenParams,
    cell: Cell,
    *,
    device: str | torch.device = "auto",
    checkpoint: Checkpoint | None = None,
) -> None:
    """Train every mask of `plan_masks` over the cell's base model, and write them to `cell.masks`."""
    corpus, device = Corpus.load(cell.root / MASK_SPLITS), choose_device(device)
    masks = plan_masks(params, corpus, cell.task)
    for mask in masks:
        finished = (checkpoint or Checkpoint()).child(mask.name)
        saved = finished.load()
        theta = (
            saved[0] if saved else _fit(params.masks, cell, corpus, mask, device, finished.child("training"))
        )
        if workers.is_leader():
            finished.save(theta)
            save_mask(cell.mask_file(mask.name), theta)
    if workers.is_leader():  # also makes the folder when the corpus has no sentences for masks
        write_json(cell.masks / "masks.json", "compgen-masks", {"masks": [mask.name for mask in masks]})
