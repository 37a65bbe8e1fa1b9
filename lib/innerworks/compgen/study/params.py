"""The `compgen` section of params.yaml."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from innerworks.core.params import Count, Positive, Section, Share
from innerworks.pipeline.settings import ParamsFile

GRAMMAR = "lib/innerworks/compgen/data/grammar.py"
"""The `source` of a generated corpus. DVC tracks whatever path `source` names, so this is a path too."""

Rate = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]


def _no_repeats(values: list) -> list:
    if len(set(values)) < len(values):
        raise ValueError(f"{values} holds a value twice")
    return values


Distinct = AfterValidator(_no_repeats)
Names = Annotated[list[str], Field(min_length=1), Distinct]


class SplitSizes(Section):
    """Sentences in each split. `mask`, `mask_validation` and `gen` are per pattern."""

    train: Positive
    validation: Positive
    test: Positive
    mask: Positive
    mask_validation: Positive
    gen: Positive
    scrub: Annotated[int, Field(ge=2)]
    scrub_test: Annotated[int, Field(ge=4)]


class CorpusParams(Section):
    """The settings that say where the sentences come from."""

    source: Annotated[str, Field(min_length=1)]
    seed: Count
    lexicon_size: Positive | None
    hints: Count
    sizes: SplitSizes
    train_from: Literal["train", "dev", "pooled"]
    stable_splits: bool = False
    """False for a params.yaml without the key, which so keeps the sentences that it always gave."""
    scrub_per_pattern: bool = False
    patterns: Names = ["pp_iobj", "pp_subj"]
    files: dict[str, str | list[str]] | None = None
    columns: list[Literal["source", "mt", "sp", "category", "skip"]] | None = None


class ArchitectureParams(Section):
    """The Transformer's sizes."""

    layers: Positive
    heads: Positive
    width: Positive
    feed_forward: Positive
    embedding_std: Rate
    embedding_init: Literal["normal", "xavier"] = "normal"
    source_marks: bool = False

    @model_validator(mode="after")
    def _width_divides(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width ({self.width}) must be even and a multiple of heads ({self.heads})")
        return self


class ScheduleParams(Section):
    """The settings with which weights, or gates, are trained."""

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


class TrainParams(ScheduleParams):
    """A schedule, with the multiple of its rate at which embeddings learn."""

    embedding_boost: Rate = 1.0


class MaskParams(ScheduleParams):
    """A schedule, with the gates' penalty and their start."""

    penalty: Amount
    initial_theta: float
    # The default is left out of a dump, so that masks from before this key do not count as stale.
    penalty_mean: Literal["matrices", "fused", "paper_size"] = Field(
        "matrices", exclude_if=lambda mean: mean == "matrices"
    )

    def schedule(self) -> dict[str, Any]:
        """Give the settings that make a `Schedule`."""
        return self.model_dump(include=set(ScheduleParams.model_fields))


class ScrubParams(Section):
    """The settings with which concepts are erased and scored."""

    svd_tol: Rate
    sentences: Positive | None
    labels: Literal["authors", "nested"] = "nested"
    concepts: Names | None = None
    """The kinds to erase. None is the paper's two, with rows even for a concept that has no labels."""


class MaskControls(Section):
    """Switches, each the kind of a further mask."""

    random_layers: bool
    wrong_rule: bool
    mixed: bool


class ScrubControls(Section):
    """Switches for what is measured beside each erasure."""

    random_erasure: bool
    probe: bool
    default_svd_tol: bool
    training_mode: bool
    placebo: bool = Field(False, exclude_if=lambda on: not on)  # as with `penalty_mean`


class Controls(Section):
    """Both sets of switches, apart because different stages read them."""

    masks: MaskControls
    scrub: ScrubControls


class SweepParams(Section):
    """The sweep of the masks' budget, which a params.yaml without these keys does not run."""

    models: Count | None = 0
    patterns: list[str] = ["pp_iobj"]
    budgets: Annotated[list[Rate], Field(min_length=1)] = [2.2, 4.4, 8.85, 17.7, 35.4]
    penalties: list[Amount] = []
    learning_rates: list[Rate] = []
    batch_sizes: list[Positive] = []
    sentences: Positive | None = None


class PlantingParams(Section):
    """How a base model is tuned into its planted twin. Its other settings are those of `train`."""

    steps: Positive = 600
    batch_size: Positive = 24
    learning_rate: Rate = 0.002


class CurveParams(Section):
    """What the twins' curves need beyond the masks' own settings."""

    tuning_rate: Rate = 0.001
    sentences: Positive | None = None


class TwinParams(Section):
    """The twins and their curves, which a params.yaml without these keys does not have."""

    tasks: Annotated[list[Literal["mt", "sp"]], Distinct] = []
    planting: PlantingParams = PlantingParams()
    curves: CurveParams = CurveParams()


class CompgenParams(Section):
    """The section `compgen`; docs/reference/params.md explains each key."""

    tasks: Annotated[list[Literal["mt", "sp"]], Field(min_length=1), Distinct]
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**31)]], Field(min_length=1), Distinct]
    corpus: CorpusParams
    architecture: ArchitectureParams
    train: TrainParams
    dynamics: Annotated[list[Annotated[float, Field(gt=0, lt=1)]], Distinct]
    masks: MaskParams
    scrub: ScrubParams
    controls: Controls
    sweep: SweepParams = SweepParams()
    twins: TwinParams = TwinParams()

    def swept(self) -> list[tuple[str, int]]:
        """List the task and seed of each base model that is swept: the first `sweep.models`, by seed."""
        models: list[tuple[str, int]] = [(task, seed) for seed in self.seeds for task in self.tasks]
        return models[: self.sweep.models]


class CompgenFile(ParamsFile):
    """params.yaml as the stages of the compgen study read it."""

    compgen: CompgenParams
