"""Does the result depend on what replaces the edges outside a circuit?"""

from __future__ import annotations

from typing import TYPE_CHECKING

from innerworks.circuits.study.control import Control

if TYPE_CHECKING:
    from innerworks.circuits.study.measuring import Experiment, Measurements


class MeanAblation(Control):
    """The cross-task matrix again, with those edges carrying their means over the task."""

    order = 3
    required = True
    variant = "mean_ablation"
    label = "mean ablation"
    heat_maps = {
        "faithfulness_mean_ablation": (
            "Faithfulness under mean ablation",
            "Edges outside the circuit carry their mean over the task.",
        )
    }

    def measure(self, experiment: Experiment) -> Measurements:
        """Patch every task's circuit on every task, with means in place of corrupted values."""
        return experiment.with_control_pairs().matrix("Faithfulness, mean ablation", "mean")
