"""The scorers side by side: midpoint on the study's tasks, and all of them on IOI in GPT-2."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean

import torch

from benchmarks import ioi
from benchmarks.timing import Row
from innerworks import circuits
from innerworks.circuits.methods.baselines import cmd, cpr
from innerworks.circuits.study.params import PAPER_TASKS
from innerworks.circuits.tasks.generate import generate

SHARES = (0.005, 0.025)


def _timed(job: Callable[[], circuits.Scores]) -> tuple[circuits.Scores, float]:
    start = time.process_time()
    return job(), time.process_time() - start


def midpoint() -> Iterator[Row]:
    """On SmolLM2-135M, with 32 pairs to find and 24 to evaluate, and three worked examples."""
    model = circuits.load_model("HuggingFaceTB/SmolLM2-135M", device="cpu")
    seconds = {"eap-ig": 0.0, "midpoint": 0.0}
    curves: dict[str, list[list[float]]] = {method: [] for method in seconds}
    for task in PAPER_TASKS:
        pairs = generate(task, model.tokenizer, 32, 24, examples=3)
        for method in seconds:
            scores, spent = _timed(partial(circuits.attribute, model, pairs.find, method=method))
            seconds[method] += spent
            curve = circuits.size_curve(model, pairs.evaluate, scores, SHARES, metric=scores.metric)
            curves[method].append(curve.faithfulness.tolist())
    ratio = seconds["midpoint"] / seconds["eap-ig"]
    yield (
        "Midpoint's time on the ten tasks",
        f"{ratio:.2f} of EAP-IG's {seconds['eap-ig']:.0f} s",
        "at most 0.4",
    )
    for index, share in enumerate(SHARES):
        theirs, ours = (fmean(curve[index] for curve in each) for each in curves.values())
        yield f"Its mean faithfulness with {share:.1%} of the edges", f"{ours:.2f}", f"EAP-IG's, {theirs:.2f}"


def on_ioi() -> Iterator[Row]:
    """MIB's measures: CMD ranks edges by absolute score, and CPR by signed score."""
    model, (data, train, test) = circuits.load_model("openai-community/gpt2", device="cpu"), ioi.load()
    scorers = {
        "EAP-IG": (partial(circuits.attribute, model, train[:200]), ""),
        "Midpoint": (partial(circuits.attribute, model, train[:200], method="midpoint"), ""),
        "`match`": (partial(circuits.learn, model, train[:200]), "0.9 to 1.1, CMD at most 0.015, 180 s"),
        "`maximise`": (partial(circuits.learn, model, train[:400], "maximise"), "CPR at least 8.2"),
    }
    for name, (job, target) in scorers.items():
        scores, seconds = _timed(job)
        absolute = signed = circuits.size_curve(model, test, scores).faithfulness.to_numpy()
        if scores.values.min() < 0:
            signed = circuits.size_curve(model, test, scores, absolute=False).faithfulness.to_numpy()
        measured = (
            f"{absolute[1]:.2f} at 0.2%, CMD {cmd(absolute):.3f}, CPR {cpr(signed):.2f}, {seconds:.0f} s"
        )
        yield f"{name} on {data}", measured, target


def run() -> Iterator[Row]:
    """On one thread."""
    torch.set_num_threads(1)
    yield from midpoint()
    yield from on_ioi()
