"""Which models and masks a study has, and where they are kept. Nothing here needs torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from innerworks.compgen.corpus import Corpus, Example, Tokens

CORPUS = Path("data/compgen/corpus")
FINAL = 1.0
"""The `progress` of the last checkpoint. Earlier ones are shares of the training steps."""
SUBNETWORK = "subnetwork"
"""The mask trained by the paper's protocol. The other kinds are controls."""


@dataclass(frozen=True)
class Mask:
    pattern: str
    kind: str = SUBNETWORK
    """Or `random_layers`, `wrong_rule` or `mixed`."""
    progress: float = FINAL

    @property
    def name(self) -> str:
        return f"{self.pattern}.{self.kind}.at-{self.progress}"


@dataclass(frozen=True)
class Cell:
    """One task and one seed: a base model with its masks and results."""

    task: str
    seed: int

    @classmethod
    def from_args(cls, args: Sequence[str]) -> Cell:
        return cls(args[0], int(args[1]))

    @property
    def models(self) -> Path:
        return Path(f"models/compgen/base/{self.task}-{self.seed}")

    @property
    def results(self) -> Path:
        return Path(f"data/compgen/results/{self.task}-{self.seed}")

    @property
    def masks(self) -> Path:
        return Path(f"models/compgen/masks/{self.task}-{self.seed}")

    def model_file(self, progress: float = FINAL) -> Path:
        return self.models / f"at-{progress}.safetensors"

    def mask_file(self, mask: Mask) -> Path:
        return self.masks / f"{mask.name}.safetensors"


def pairs(examples: Sequence[Example], task: str, *, wrong: bool = False) -> list[tuple[Tokens, Tokens]]:
    """Sources with their targets, or with the targets of the wrong rule."""
    return [(example.source, (example.wrong if wrong else example.targets)[task]) for example in examples]


def patterns(corpus: Corpus, task: str) -> list[str]:
    return [pattern for pattern in corpus.patterns if task in corpus.tasks_of(pattern)]


def plan_masks(
    corpus: Corpus, task: str, dynamics: Sequence[float], controls: Mapping[str, bool]
) -> list[Mask]:
    """Every mask that the settings ask for and the corpus has sentences for."""
    masks = []
    for pattern in patterns(corpus, task):
        if f"{pattern}.mask" not in corpus:
            continue
        masks += [Mask(pattern, progress=progress) for progress in (FINAL, *sorted(dynamics))]
        has_wrong_rule = task in corpus[f"{pattern}.mask"][0].wrong
        masks += [
            Mask(pattern, kind)
            for kind, wanted in controls.items()
            if wanted and (kind != "wrong_rule" or has_wrong_rule)
        ]
    return masks
