"""Draw the built-in tasks' pairs for the model's tokenizer."""

from innerworks.circuits.models.pinning import PinnedModel
from innerworks.circuits.study.controls import CircuitsFile
from innerworks.circuits.study.layout import Study
from innerworks.circuits.study.pairs import built_in_pairs
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run[CircuitsFile]) -> None:
    """Write data/circuits/pairs/built_in."""
    params = run.params.circuits
    study = Study(params)
    tokenizer = PinnedModel.read(study.model).tokenizer()
    (study.data / "pairs/built_in").mkdir(parents=True, exist_ok=True)  # even without built-in tasks
    for task in params.tasks:
        built_in_pairs(task, tokenizer, params.pairs, params.seed).save(study.pairs(task))


if __name__ == "__main__":
    run_stage(main, CircuitsFile)
