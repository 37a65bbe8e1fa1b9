"""Step 3: turn the scores and measurements into the study's tables and headline metrics."""

import pandas as pd

from innerworks.circuits.engine.scores import Scores
from innerworks.circuits.study.controls import CONTROLS
from innerworks.circuits.study.findings import Findings
from innerworks.circuits.study.layout import Study
from innerworks.circuits.study.measurements import Measurements
from innerworks.circuits.tasks.generate import TASKS
from innerworks.circuits.tasks.pairset import PairSet
from innerworks.pipeline.files import read_json, write_metrics, write_table, write_text


def summarise(study: Study) -> None:
    """Write every table to `study.metrics`, and the headline metrics beside that folder."""
    params = study.params
    findings = Findings(
        params,
        pairs={task: PairSet.load(study.pairs(task)) for task in study.tasks},
        groups={task: (params.own_tasks.get(task) or TASKS[task]).group for task in study.tasks},
        scores={task: Scores.load(study.scores(task)) for task in study.tasks},
        measured=Measurements.load(study.measurements()),
        controls={
            control: Measurements.load(study.measurements(control.name))
            for control in CONTROLS.values()
            if control.is_on(params)
        },
    )
    tables, verification = findings.tables(), {}
    if params.verify_pairs:
        verification = read_json(study.verification, "verification")
        tables["verification"] = pd.DataFrame([verification])
    for name, table in tables.items():
        write_table(study.metrics / f"{name}.csv", table)
    for name, source in (("model", study.model), ("environment", study.environment())):
        write_text(study.metrics / f"{name}.json", source.read_text(encoding="utf-8"))
    deviation = {"engine_deviation": verification.get("relative_deviation")}
    write_metrics(study.metrics.with_suffix(".json"), "circuits", findings.headline() | deviation)
