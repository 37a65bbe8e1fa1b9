"""The controls that change the circuits: knocked out, reworded, learned, or of equal faithfulness."""

from dataclasses import replace

import numpy as np

from innerworks.circuits import messages
from innerworks.circuits.methods import baselines
from innerworks.circuits.methods.learning import learn
from innerworks.circuits.methods.sizes import smallest
from innerworks.circuits.scores import Circuit, Scores
from innerworks.circuits.study.finding import score
from innerworks.circuits.study.measurements import Measurements
from innerworks.circuits.study.measuring import Arrays, Experiment

_SIZE_STEP = 0.25
"""`equal_faithfulness` tries sizes that are so much larger each than the last."""


def necessity(experiment: Experiment) -> Measurements:
    """On each task: the model without each task's circuit, and without random ones matched to its own."""
    experiment, circuits = experiment.fewer(), experiment.circuits()
    without, count = [~circuit for circuit in circuits.values()], experiment.params.controls.random_circuits

    def measure(task: str) -> Arrays:
        rng = experiment.rng(task)
        randoms = [~baselines.matched_random(circuits[task], rng) for _ in range(max(1, count))]
        return experiment.patch(task, {"circuits": without, "random": randoms})

    return experiment.per_task(messages.NECESSITY, measure)


def reworded(experiment: Experiment) -> Measurements:
    """The scores of each second wording, and both wordings' circuits on both wordings' held-out pairs.

    `wordings` has the main circuit, then the second's. Arrays of the second's pairs start with `second_`.
    """
    main, second = experiment.fewer(), replace(experiment, pairs=experiment.reworded).fewer()

    def find(task: str) -> Scores:
        return score(second.params, second.model, second.pairs[task].find, **second.options(task, "reworded"))

    scores = second.each_task(messages.ATTRIBUTION, find)

    def measure(task: str) -> Arrays:
        sets = {"wordings": [found[task].top(main.params.share) for found in (main.scores, scores)]}
        return main.patch(task, sets) | {f"second_{name}": x for name, x in second.patch(task, sets).items()}

    return replace(second.per_task(messages.REWORDED, measure), scores=scores)


def learned(experiment: Experiment) -> Measurements:
    """The matrix of circuits that start as the study's, and learn at their size to match the whole model."""
    experiment, params = experiment.fewer(), experiment.params

    def find(task: str) -> Scores:
        pairs, start = experiment.pairs[task].find, experiment.scores[task]
        options = params.learning.model_dump() | experiment.options(task, "learned")
        return learn(experiment.model, pairs, seed=params.seed, start=start, share=params.share, **options)

    scores = experiment.each_task(messages.LEARNING, find)
    return replace(replace(experiment, scores=scores).matrix(messages.LEARNED_MATRIX), scores=scores)


def equal_faithfulness(experiment: Experiment) -> Measurements:
    """The matrix of circuits that are each as large as their task needs, with their numbers of `edges`."""
    experiment, wanted = experiment.fewer(), experiment.params.controls.equal_faithfulness

    def find(task: str) -> Circuit:
        pairs, options = experiment.pairs[task], experiment.options(task, "smallest")
        choosing = pairs.find[: len(pairs.evaluate)]
        options |= {"spacing": _SIZE_STEP, "within": _SIZE_STEP}
        return smallest(experiment.model, choosing, experiment.scores[task], wanted, **options)

    circuits = experiment.each_task(messages.SIZES, find)

    def measure(task: str) -> Arrays:
        arrays = experiment.patch(task, {"circuits": list(circuits.values())})
        return arrays | {"edges": np.array([len(circuits[task])])}

    return experiment.per_task(messages.EQUAL_MATRIX, measure)
