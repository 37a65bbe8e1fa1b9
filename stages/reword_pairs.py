"""Draw the built-in tasks in their second wording, if the control `reworded` is on."""

from innerworks.circuits.study.controls import CONTROLS, CircuitsFile
from innerworks.circuits.study.layout import Study
from innerworks.core.files import write_json
from innerworks.pipeline.stage import Run, run_stage


def is_off(run: Run[CircuitsFile]) -> bool:
    """Whether the control `reworded` is switched off."""
    return not CONTROLS["reworded"].setting(Study(run.params.circuits).as_planned("reworded").params)


def main(run: Run[CircuitsFile]) -> None:
    """Write data/circuits/reworded."""
    study = Study(run.params.circuits).as_planned("reworded")
    params = study.params
    if is_off(run):  # DVC wants its output all the same, and no task's name starts with an underscore
        write_json(study.reworded("_switched_off"), "switched-off", {})
        return

    from innerworks.circuits.models.pinning import PinnedModel
    from innerworks.circuits.study.pairs import built_in_pairs

    tokenizer = PinnedModel.read(study.model).tokenizer()
    for task in params.rewordable:
        built_in_pairs(task, tokenizer, params.pairs, params.seed, reworded=True).save(study.reworded(task))


if __name__ == "__main__":
    run_stage(main, CircuitsFile, is_off=is_off)
