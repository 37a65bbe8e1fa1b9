"""Draw the built-in tasks' pairs for the model's tokenizer."""

from innerworks.circuits.engine.pinning import PinnedModel
from innerworks.circuits.study.layout import Study
from innerworks.circuits.tasks.chat import task_in_chat
from innerworks.circuits.tasks.generate import generate
from innerworks.circuits.tasks.gsm_plus import read_gsm_plus
from innerworks.pipeline.stage import Run, run_stage


def main(run: Run) -> None:
    """Write data/circuits/pairs/built_in."""
    params, wanted = run.params.circuits, run.params.circuits.pairs
    study = Study(params)
    tokenizer = PinnedModel.read(study.model).tokenizer()
    (study.data / "pairs/built_in").mkdir(parents=True, exist_ok=True)  # even without built-in tasks
    for task in params.tasks:
        from_file = task == "word_problem" and wanted.word_problems != "generated"
        make, source = (read_gsm_plus, wanted.word_problems) if from_file else (generate, task)
        pairs = make(
            source, tokenizer, wanted.find, wanted.evaluate, examples=wanted.examples, seed=params.seed
        )
        (task_in_chat(pairs, tokenizer, wanted.reply) if wanted.chat else pairs).save(study.pairs(task))


if __name__ == "__main__":
    run_stage(main)
