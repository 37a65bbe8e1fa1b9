"""Read a user's pair file, check it against the model's tokenizer, and halve it."""

from innerworks.circuits.pairfiles import read_pairs
from innerworks.circuits.pairs import align
from innerworks.circuits.source import ModelSource
from innerworks.circuits.tasks.pairset import split_pairs
from innerworks.pipeline.files import content_hash
from innerworks.pipeline.stage import Run, run_stage
from stages.circuit_files import MODEL, pairs_path


def main(run: Run) -> None:
    (name,), params = run.args, run.params.circuits
    task = params.own_tasks[name]
    pairs = read_pairs(task.file, **task.model_dump(exclude={"file", "group"}))
    align(pairs, ModelSource.read(MODEL).tokenizer())
    source = {"name": task.file, "sha256": content_hash(task.file)}
    split_pairs(name, pairs, params.seed, source).save(pairs_path(params, name))


if __name__ == "__main__":
    run_stage(main)
