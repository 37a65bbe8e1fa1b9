"""Answer what `circuits.questions` asks. The engine is imported only if it asks anything."""

from innerworks.circuits.study.controls import CircuitsFile
from innerworks.circuits.study.layout import Study, set_aside_removed_tasks
from innerworks.core.files import write_json
from innerworks.pipeline.stage import Run, run_stage


def is_off(run: Run[CircuitsFile]) -> bool:
    """Whether no question is asked."""
    return not Study(run.params.circuits).as_planned("questions").params.questions.asked


def main(run: Run[CircuitsFile]) -> None:
    """Write data/circuits/answers."""
    study = Study(run.params.circuits).as_planned("questions")
    if is_off(run):  # DVC wants its output all the same
        write_json(study.answers / "switched_off.json", "switched-off", {})
        return

    from innerworks.circuits.models.pinning import PinnedModel
    from innerworks.circuits.study.measuring import Experiment
    from innerworks.circuits.study.questions import answer_questions

    model = PinnedModel.read(study.model).load(run.device)
    run.announce(model.dtype)
    answer_questions(Experiment.read(study, model, run.checkpoint("work")), study.answers)


if __name__ == "__main__":
    run_stage(main, CircuitsFile, parallel=True, is_off=is_off, tidy=set_aside_removed_tasks)
