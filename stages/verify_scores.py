"""Recompute a few pairs' scores through TransformerLens hooks, and record how far the engine is from them."""

import logging

from innerworks.circuits.source import ModelSource
from innerworks.circuits.tasks.pairset import PairSet
from innerworks.circuits.verification import deviation
from innerworks.pipeline.files import write_json
from innerworks.pipeline.stage import Run, run_stage
from innerworks.pipeline.workers import is_leader
from stages.circuit_files import MODEL, VERIFICATION, pairs_path

logger = logging.getLogger("innerworks")


def main(run: Run) -> None:
    params = run.params.circuits
    record = {"pairs": 0}
    if params.verify_pairs:
        pairs = PairSet.load(pairs_path(params, params.all_tasks[0])).find[: params.verify_pairs]
        record = deviation(ModelSource.read(MODEL).load(run.device), pairs, params.steps)
        if not record["agrees"]:
            logger.warning("The engine and TransformerLens DISAGREE on this model: %s", record)
    if is_leader():
        write_json(VERIFICATION, "verification", record)


if __name__ == "__main__":
    run_stage(main, parallel=True)
