"""Does the result hold for circuits that are trained to do their tasks?"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from innerworks.circuits.study.control import Control
from innerworks.circuits.study.params import CircuitsParams

if TYPE_CHECKING:
    from innerworks.circuits.scores import Scores
    from innerworks.circuits.study.measuring import Experiment, Measurements


class Learned(Control):
    """Both matrices again, with circuits that start as the study's and learn to match the whole model."""

    order = 7
    memory = ("learn",)
    variant = "learned"
    heat_maps = {
        "iou_learned": (
            "Structural overlap of learned circuits",
            "They start as those above, so some of it is inherited.",
        ),
        "faithfulness_learned": (
            "Faithfulness of learned circuits",
            "Each has learned to match the model on its own task.",
        ),
    }

    def measure(self, experiment: Experiment) -> Measurements:
        """Learn each task's circuit at the study's size, and patch it on every task."""
        from innerworks.circuits.methods.learning import learn

        experiment, params = experiment.with_control_pairs(), experiment.params

        def find(task: str) -> Scores:
            pairs, start = experiment.pairs[task].find, experiment.scores[task]
            options = params.learning.model_dump() | experiment.options(task, "learned")
            return learn(
                experiment.model, pairs, seed=params.seed, start=start, share=params.share, **options
            )

        scores = experiment.each_task("learning", find)
        return experiment.matrix("Faithfulness, learned circuits", scores=scores)

    def depends_on(self, params: CircuitsParams) -> dict[str, Any]:
        """It takes Adam's settings from `circuits.learning`."""
        return params.model_dump(include={"learning"})

    def conflict(self, params: CircuitsParams) -> str | None:
        """It cannot start from scores that were learned themselves."""
        if params.learns:
            return f"the control learned starts from attributed scores, and the scorer {params.scorer} learns"
        return None

    def cost(self, profile: Mapping[str, Any]) -> tuple[float, float]:
        """A pair costs a learning step about what it costs EAP-IG."""
        from innerworks.circuits.methods.learning import OBJECTIVES

        match = OBJECTIVES["match"]
        return (profile["learning"]["steps"] or match.steps) * match.batch_size, super().cost(profile)[1]
