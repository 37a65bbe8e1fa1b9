"""The `compgen` section of params.yaml."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from innerworks.pipeline.params.base import Count, Positive, Section, Share

GRAMMAR = "lib/innerworks/compgen/data/grammar.py"
"""The `source` of a generated corpus. DVC tracks whatever path `source` names, so this is a path too."""

Rate = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]


class SplitSizes(Section):
    train: Positive
    validation: Positive
    test: Positive
    mask: Positive
    mask_validation: Positive
    gen: Positive
    scrub: Annotated[int, Field(ge=2)]
    scrub_test: Annotated[int, Field(ge=4)]


class CorpusParams(Section):
    source: Annotated[str, Field(min_length=1)]
    seed: Count
    lexicon_size: Positive | None
    hints: Count
    sizes: SplitSizes
    train_from: Literal["train", "dev", "pooled"]


class ArchitectureParams(Section):
    layers: Positive
    heads: Positive
    width: Positive
    feed_forward: Positive
    embedding_std: Rate

    @model_validator(mode="after")
    def _width_divides(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width ({self.width}) must be even and a multiple of heads ({self.heads})")
        return self


class ScheduleParams(Section):
    epochs: Rate
    batch_size: Positive
    learning_rate: Rate
    warmup_epochs: Amount
    decay_share: Share
    beta2: BelowOne
    weight_decay: Amount
    clip: Rate | None
    dropout: BelowOne
    precision: Literal["auto", "float32", "bfloat16"]


class MaskParams(ScheduleParams):
    penalty: Amount
    initial_theta: float


class ScrubParams(Section):
    svd_tol: Rate
    sentences: Positive | None


class MaskControls(Section):
    random_layers: bool
    wrong_rule: bool
    mixed: bool


class ScrubControls(Section):
    random_erasure: bool
    probe: bool
    default_svd_tol: bool
    training_mode: bool


class Controls(Section):
    masks: MaskControls
    scrub: ScrubControls


class CompgenParams(Section):
    tasks: Annotated[list[Literal["mt", "sp"]], Field(min_length=1)]
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(min_length=1)]
    corpus: CorpusParams
    architecture: ArchitectureParams
    train: ScheduleParams
    dynamics: list[Annotated[float, Field(gt=0, lt=1)]]
    masks: MaskParams
    scrub: ScrubParams
    controls: Controls

    @field_validator("tasks", "seeds", "dynamics")
    @classmethod
    def _no_repeats(cls, values: list) -> list:
        if len(set(values)) < len(values):
            raise ValueError(f"{values} holds a value twice")
        return values
