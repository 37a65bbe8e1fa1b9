"""Memory at the paper's shapes, growth with the number of pairs, and work on two million edges."""

import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.engine import WORKLOAD
from benchmarks.shapes import LLAMA_8B, QWEN3_8B, long_pairs, peak_bytes, shaped
from benchmarks.timing import Row, fastest
from innerworks import circuits
from innerworks.circuits.graph import Graph
from innerworks.circuits.methods.attribution import eap_ig
from innerworks.circuits.methods.batching import Batcher
from innerworks.circuits.metrics import LOGIT_DIFF
from innerworks.circuits.study import verification

GIB = 2**30


def _layer_memory() -> Row:
    """Real products on the CPU. The peak of one layer is that of three less that of two."""
    totals, weights = [], []
    for layers in (2, 3):
        model = shaped(LLAMA_8B | {"num_hidden_layers": layers, "vocab_size": 1000}, "cpu")
        weights.append(model.weight_bytes)
        totals.append(weights[-1] + peak_bytes(partial(circuits.attribute, model, long_pairs(2, 100))))
    ratio = (totals[1] - totals[0]) / (weights[1] - weights[0])
    return (
        "Peak per Llama-3.1-8B layer, 2 pairs of 100 tokens",
        f"{ratio:.2f} times its weights",
        "at most 1.35",
    )


def _whole_model(name: str, config: dict, length: int) -> Row:
    """Meta tensors: every allocation is counted and none is made."""
    model, pairs = shaped(config, "meta"), long_pairs(2, length)
    peak = peak_bytes(lambda: Batcher(model, pairs)([0, 1]).edge_scores(eap_ig(5), [0, 0], 1))
    counted, estimated = ((model.weight_bytes + x) / GIB for x in (peak, model.batch_bytes(pairs, 1, 5)))
    measured = f"{counted:.1f} GiB counted, {estimated:.1f} estimated"
    return f"All of {name}, 2 pairs of {length} tokens", measured, "a 40 GB card"


def _verification(name: str, config: dict, length: int, window: int) -> Row:
    """Meta tensors again, which TransformerLens would refuse."""
    model, (pair,) = shaped(config, "meta"), long_pairs(1, length)
    check = "transformer_lens.model_bridge.generalized_components.attention.require_readable_weight"
    with mock.patch(check, lambda weight, **_: weight):
        hooked = verification.bridge(model)
        peak = peak_bytes(
            lambda: verification.hooked_scores(hooked, model.graph, pair, 2, LOGIT_DIFF, window)
        )
    estimate = verification.hook_bytes(model, pair, window)
    counted, estimated = ((model.weight_bytes + x) / GIB for x in (peak, estimate))
    measured = f"{counted:.1f} GiB counted, {estimated:.1f} estimated"
    return f"Verifying {name}, {length} tokens, {window} at a time", measured, "a 24 GB card"


def _ten_times_the_pairs() -> Row:
    model = circuits.load_model("distilbert/distilgpt2", device="cpu")
    pairs = circuits.read_pairs(WORKLOAD)[:48]
    jobs = {str(n): partial(circuits.attribute, model, pairs * n, 2, batch_size=24) for n in (1, 10)}
    seconds, peaks = fastest(jobs, rounds=1), {name: peak_bytes(job) for name, job in jobs.items()}
    measured = f"{seconds['10'] / seconds['1']:.1f} times the time, {peaks['10'] / peaks['1']:.2f} the memory"
    return "480 pairs against 48, in batches of 24, distilgpt2", measured, "10 and 1"


def _two_million_edges() -> Row:
    graph = Graph(36, 32, 4096)
    scores = circuits.Scores(graph, np.random.default_rng(0).standard_normal((8, graph.edges), "f"), (1,) * 8)

    def work() -> None:
        with tempfile.TemporaryDirectory() as folder:
            scores.save(Path(folder) / "scores")
            circuits.iou(scores.top(0.025), circuits.Scores.load(Path(folder) / "scores").top(0.05))

    return "Save, load, select and compare 2 million edges", f"{fastest({'': work})['']:.2f} s", "about 1 s"


def run() -> list[Row]:
    """The rows of memory, then those of time."""
    return [
        _layer_memory(),
        _whole_model("Llama-3.1-8B", LLAMA_8B, 100),
        _whole_model("Qwen3-8B", QWEN3_8B, 300),
        _verification("Llama-3.1-8B", LLAMA_8B, 100, 33),
        _verification("Qwen3-8B", QWEN3_8B, 100, 25),
        _ten_times_the_pairs(),
        _two_million_edges(),
    ]
