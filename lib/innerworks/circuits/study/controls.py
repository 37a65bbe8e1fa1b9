"""The costly controls: for each, how it is measured and where it shows in the tables.

To add one, give it a switch under `circuits.controls`, a function of that name in `measuring` or
`other_circuits`, an entry here, and its name in `plans.CONTROLS` and in the stage `circuits_control`.
An entry only points at code, so this file decides no number.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from innerworks.circuits.graph import Graph
from innerworks.circuits.study import control_tables, measuring, other_circuits
from innerworks.circuits.study.measurements import Measurements
from innerworks.circuits.study.params import CircuitsParams

if TYPE_CHECKING:  # the stages that measure import this file, and scipy.stats takes a second to load
    from innerworks.analysis.circuits.intervals import Bootstrap


@dataclass(frozen=True)
class Control:
    """One control, named after the function that measures it."""

    measure: Callable[[measuring.Experiment], Measurements]
    variant: str | None = None
    """If it repeats the cross-task matrix: its name in the tests and in the matrix's file name."""
    tables: Callable[[Measurements, Graph, Bootstrap], dict[str, pd.DataFrame]] | None = None
    """Gives the tables that are its own, by name."""

    @property
    def name(self) -> str:
        """Of its switch, its stage and its folder."""
        return self.measure.__name__

    def is_on(self, params: CircuitsParams) -> bool:
        """Whether its switch is true, or its count above 0."""
        return bool(getattr(params.controls, self.name))


CONTROLS = {
    control.name: control
    for control in (
        Control(measuring.sizes, tables=control_tables.size_tables),
        Control(measuring.second_scorer, variant="eap"),
        Control(measuring.mean_ablation, variant="mean_ablation"),
        Control(measuring.exact_edges, tables=control_tables.scorer_tables),
        Control(other_circuits.necessity),
        Control(other_circuits.reworded),
        Control(other_circuits.learned, variant="learned"),
        Control(other_circuits.equal_faithfulness, "equal_faithfulness", control_tables.equal_sizes),
    )
}
