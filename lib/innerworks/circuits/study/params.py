"""The `models` and `circuits` sections of params.yaml."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from innerworks.core.params import Count, Positive, Section
from innerworks.pipeline.settings import ParamsFile

TaskName = Literal[
    "arithmetic",
    "arithmetic_words",
    "formula_bracketing",
    "word_problem",
    "spell_out",
    "to_formula",
    "sentence_bracketing",
    "agreement",
    "pronoun",
    "hypernym",
    "missing_term",
    "sign",
    "check_sum",
    "divisible",
    "copy_number",
    "recall_number",
    "look_up",
    "same_number",
    "name_operator",
]
PAPER_TASKS: tuple[str, ...] = get_args(TaskName)[:10]
ScorerName = Literal["eap-ig", "eap", "midpoint", "match", "maximise"]
MetricName = Literal["auto", "logit_diff", "prob_diff", "kl"]
UNNAMED_GROUPS = ("first group", "second group")
"""They stand in for the compared groups where a study outside DVC has fewer than two."""

Text = Annotated[str, Field(min_length=1)]
# An own task's name becomes part of a command and of file names.
OwnName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]*$", max_length=60)]
PairCount = Annotated[int, Field(ge=2)]


class ModelPreset(Section):
    """A model's hub id or folder, and optionally the revision to use."""

    id: Text
    revision: Text | None = None


class _Prompts(Section):
    """Whether prompts are wrapped in the model's chat template, and the text that then starts the reply."""

    chat: bool = False
    reply: str = ""

    @model_validator(mode="after")
    def _reply_needs_chat(self) -> Self:
        if self.reply and not self.chat:
            raise ValueError("reply has no effect without `chat: true`")
        return self


class OwnTask(_Prompts):
    """A user's pair file and its group. The other keys are the options of `read_pairs`."""

    file: Text
    group: Text
    columns: dict[str, str] | None = None
    tokenizer: Text | None = None
    verbatim: bool = False
    sheet: Text | None = None
    encoding: Text | None = None
    skip_unusable: bool = False


class PairParams(_Prompts):
    """How the built-in tasks' pairs are drawn."""

    find: PairCount
    evaluate: PairCount
    examples: Annotated[int, Field(ge=0, le=16)]
    word_problems: Text
    balanced: bool = False
    operations: Annotated[int, Field(ge=1, le=2)] = 1


class ControlPairs(Section):
    """The most pairs per task that a costly control uses. None takes all."""

    find: PairCount | None = None
    evaluate: PairCount | None = None


class ControlParams(Section):
    """Which controls run, and how large they are."""

    random_circuits: Count
    core: Annotated[float, Field(gt=0, le=1)]
    sizes: bool
    second_scorer: bool
    mean_ablation: bool
    exact_edges: Count
    necessity: bool = False
    reworded: bool = False
    learned: bool = False
    equal_faithfulness: Annotated[float, Field(ge=0, le=1)] = 0
    pairs: ControlPairs = ControlPairs()


class LearningParams(Section):
    """For the scorers that learn. None leaves a setting to the scorer."""

    steps: Positive | None = None
    batch_size: Positive | None = None
    rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


class QuestionParams(Section):
    """What else to ask about each task's circuit."""

    circuits: dict[Text, Text] = {}
    smallest: Annotated[float, Field(gt=0, le=1)] | None = None
    positions: Count = 0
    attention: list[Text] = []
    explorer: bool = False

    @property
    def asked(self) -> bool:
        """Whether any is."""
        return any(self.model_dump().values())


class StatisticsParams(Section):
    """How the measurements are compared. Changing these runs no model."""

    groups: Annotated[list[Text], Field(min_length=2, max_length=2)]
    normalise: Literal["row", "column", "none"]
    bootstrap: Positive
    shared: Annotated[list[Text], Field(min_length=2, max_length=2)] | None

    @model_validator(mode="after")
    def _groups_differ(self) -> Self:
        if self.groups[0] == self.groups[1]:
            raise ValueError("groups must name two different groups")
        return self


class CircuitsParams(Section):
    """The section `circuits`; docs/circuits.md explains each key."""

    tasks: list[TaskName]
    own_tasks: dict[OwnName, OwnTask]
    seed: Count
    dtype: Literal["auto", "float32", "bfloat16"]
    first_token: bool = True
    pairs: PairParams
    scorer: ScorerName = "eap-ig"
    metric: MetricName = "auto"
    learning: LearningParams = LearningParams()
    steps: Positive
    share: Annotated[float, Field(gt=0, le=1)]
    verify_pairs: Count
    controls: ControlParams
    statistics: StatisticsParams
    questions: QuestionParams = QuestionParams()

    @property
    def learns(self) -> bool:
        """Whether the scores are learned, and not attributed."""
        return self.scorer in ("match", "maximise")

    @property
    def rewordable(self) -> list[str]:
        """The tasks that have a second wording: the built-in ones, but for word problems from a file."""
        return [t for t in self.tasks if t != "word_problem" or self.pairs.word_problems == "generated"]

    def conflict(self) -> str | None:
        """Why the scorer, the metric and the controls do not go together, if they do not."""
        if self.controls.second_scorer and self.scorer == "eap":
            return "the control second_scorer is plain EAP, which is the scorer already"
        if self.controls.learned and self.learns:
            return f"the control learned starts from attributed scores, and the scorer {self.scorer} learns"
        if self.controls.reworded and not self.rewordable:
            return "the control reworded needs a generated built-in task, since no other has a second wording"
        at_clean = (
            self.scorer in ("eap", "midpoint") or self.controls.second_scorer or self.controls.exact_edges
        )
        if self.metric == "kl" and at_clean:
            return (
                "the metric kl has no gradient on the clean run, which the scorers eap and midpoint and "
                "the controls second_scorer and exact_edges need"
            )
        return None

    @property
    def all_tasks(self) -> list[str]:
        """The built-in tasks, then the user's."""
        return [*self.tasks, *self.own_tasks]

    @model_validator(mode="after")
    def _tasks_fit_together(self) -> Self:
        names = [name.lower() for name in self.all_tasks]
        if not names:
            raise ValueError("tasks and own_tasks are both empty")
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"tasks and own_tasks name {', '.join(twice)} more than once")
        known = {"calculation", "language", *(task.group for task in self.own_tasks.values())}
        if unknown := [group for group in self.statistics.groups if group not in known]:
            raise ValueError(f"statistics.groups names {unknown[0]!r}; the groups are {sorted(known)}")
        if unknown := [task for task in self.statistics.shared or () if task not in self.all_tasks]:
            raise ValueError(f"statistics.shared names {unknown[0]!r}, which is not among the tasks")
        if conflict := self.conflict():
            raise ValueError(conflict)
        return self


class CircuitsFile(ParamsFile):
    """params.yaml as the stages of the circuits study read it."""

    model: Text
    models: dict[str, ModelPreset]
    circuits: CircuitsParams

    @property
    def preset(self) -> ModelPreset:
        """What `model` stands for: one of `models`, or else itself as a hub id or a folder."""
        return self.models.get(self.model, ModelPreset(id=self.model))
