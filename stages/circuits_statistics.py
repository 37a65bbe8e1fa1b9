"""Turn scores and measurements into the tables and headline metrics of the circuits study."""

from pathlib import Path

import pandas as pd

from innerworks.circuits.analysis.intervals import Bootstrap
from innerworks.circuits.analysis.tables import Study
from innerworks.circuits.measurements import Measurements
from innerworks.circuits.scores import Scores
from innerworks.circuits.tasks.generate import TASKS
from innerworks.pipeline.files import read_json, write_metrics, write_table, write_text
from innerworks.pipeline.stage import Run, run_stage
from stages import circuit_files as files

OUT = Path("metrics/circuits")


def main(run: Run) -> None:
    params = run.params.circuits
    controls = {
        name: Measurements.load(files.control_folder(name) / files.MEASUREMENTS) for name in files.CONTROLS
    }
    eap_folder = files.control_folder("second_scorer")
    study = Study(
        pairs=files.all_pairs(params),
        groups={task: (params.own_tasks.get(task) or TASKS[task]).group for task in params.all_tasks},
        scores={task: Scores.load(files.scores_path(task)) for task in params.all_tasks},
        measured=Measurements.load(files.EVALUATION / files.MEASUREMENTS),
        share=params.share,
        core=params.controls.core,
        compared=params.statistics.groups,
        normalisation=params.statistics.normalise,
        bootstrap=Bootstrap(params.statistics.bootstrap, params.seed),
        shared=params.statistics.shared,
        controls={name: measured for name, measured in controls.items() if measured.tasks},
        eap_scores={
            t: Scores.load(files.scores_path(t, eap_folder)) for t in controls["second_scorer"].tasks
        },
    )
    study.write_tables(OUT)
    verification = read_json(files.VERIFICATION, "verification")
    if verification["pairs"]:
        write_table(OUT / "verification.csv", pd.DataFrame([verification]))
    for name, source in (("model", files.MODEL), ("environment", files.EVALUATION / "environment.json")):
        write_text(OUT / f"{name}.json", source.read_text(encoding="utf-8"))
    deviation = {"engine_deviation": verification.get("relative_deviation")}
    write_metrics("metrics/circuits.json", "circuits", study.headline() | deviation)


if __name__ == "__main__":
    run_stage(main)
