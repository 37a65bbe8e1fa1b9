"""How far the default run's PP-IOBJ scores in translation move when one thing changes.

    python -m benchmarks.steadiness

Each row repeats the first with one change, and scores the whole model and its mask on the generalisation
sentences. Nudging the first weights in their last digits stands in for another processor, whose sums round
differently.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import torch

from innerworks import compgen
from innerworks.core.heap import reuse_freed_memory
from innerworks.probing.optimise import Precision
from innerworks.project.params import read_profiles

_DEFAULT = read_profiles()["default"]["compgen"]
_GATE_SETTINGS = ("penalty", "penalty_mean", "initial_theta")


def rows() -> Iterator[tuple[str, float, float, float]]:
    """Yield each change with three scores: without a mask, with rounded gates, and with mean gates."""
    wanted = _DEFAULT["corpus"]
    corpus = compgen.generate_corpus(lexicon_size=wanted["lexicon_size"], **wanted["sizes"])
    training, learned, scored = (
        compgen.pairs(corpus[s], "mt") for s in ("train", "pp_iobj.mask", "pp_iobj.gen")
    )
    gates = {key: _DEFAULT["masks"][key] for key in _GATE_SETTINGS}
    masks = compgen.Schedule(**{key: value for key, value in _DEFAULT["masks"].items() if key not in gates})

    @cache
    def base(seed: int, nudged: bool) -> compgen.Transformer:
        model = compgen.new_model(training, compgen.Architecture(**_DEFAULT["architecture"]), seed)
        for weight in model.parameters() if nudged else ():
            weight.data = weight.data.nextafter(2 * weight.data)
        schedule = compgen.Schedule(**_DEFAULT["train"] | {"precision": "float32"})
        compgen.train(model, training, schedule, seed=seed)
        return model

    def scores(
        model_seed: int = 0, mask_seed: int = 0, nudged: bool = False, precision: Precision = "float32"
    ) -> tuple[float, float, float]:
        model, schedule = base(model_seed, nudged), replace(masks, precision=precision)
        theta = compgen.train_mask(model, learned, schedule, **gates, seed=mask_seed)
        read = model, compgen.subnetwork(model, theta), compgen.subnetwork(model, theta, "mean")
        whole, rounded, mean = (100 * float(compgen.exact_match(some, scored).mean()) for some in read)
        return whole, rounded, mean

    yield "Nothing", *scores()
    for seed in (1, 2):
        yield f"The mask's seed, to {seed}", *scores(mask_seed=seed)
    yield "The last digit of the first weights", *scores(nudged=True)
    yield "Both seeds, to 1", *scores(1, 1)
    yield "The mask's number type, to bfloat16", *scores(precision="bfloat16")


def main() -> None:
    """Print the rows as a Markdown table."""
    reuse_freed_memory()
    torch.set_num_threads(1)
    print("| Changed | Base model | Rounded gates | Mean gates |\n|---|--:|--:|--:|")
    for change, *scores in rows():
        print(f"| {change} | {' | '.join(f'{score:.1f}' for score in scores)} |", flush=True)


if __name__ == "__main__":
    main()
