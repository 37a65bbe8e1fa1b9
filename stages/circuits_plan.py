"""Write down the settings that params.yaml may leave out.

DVC refuses a stage that lists a key which params.yaml lacks. So later stages depend on these files, each of
which changes only when its own settings do.
"""

from innerworks.circuits.study.layout import Study
from innerworks.pipeline.files import write_json
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run) -> None:
    """Write data/circuits/plan."""
    params = run.params.circuits
    scoring = params.model_dump(include={"scorer", "metric"})
    if params.learns:
        scoring |= params.model_dump(include={"learning", "seed"})
    write_json(Study(params).data / "plan/scoring.json", "circuits-plan", scoring)
    write_json(Study(params).data / "plan/questions.json", "circuits-plan", params.questions.model_dump())


if __name__ == "__main__":
    run_stage(main)
