"""Draw the built-in tasks' pairs for the model's tokenizer."""

from innerworks.circuits.source import ModelSource
from innerworks.circuits.tasks.generate import generate
from innerworks.circuits.tasks.gsm_plus import read_gsm_plus
from innerworks.pipeline.stage import Run, run_stage
from stages.circuit_files import DATA, MODEL, pairs_path


def main(run: Run) -> None:
    params, wanted = run.params.circuits, run.params.circuits.pairs
    tokenizer = ModelSource.read(MODEL).tokenizer()
    (DATA / "pairs/built_in").mkdir(parents=True, exist_ok=True)
    for task in params.tasks:
        from_file = task == "word_problem" and wanted.word_problems != "generated"
        make, source = (read_gsm_plus, wanted.word_problems) if from_file else (generate, task)
        pairs = make(
            source, tokenizer, wanted.find, wanted.evaluate, examples=wanted.examples, seed=params.seed
        )
        pairs.save(pairs_path(params, task))


if __name__ == "__main__":
    run_stage(main)
