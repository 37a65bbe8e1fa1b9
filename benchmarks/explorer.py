"""The explorer at Llama-3.1-8B's size, on made-up scores, in Chromium."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from playwright.sync_api import sync_playwright

from benchmarks.timing import Row
from innerworks import pictures
from innerworks.circuits.graph import Graph
from innerworks.circuits.methods.exploring import MOST_EDGES, Exploration, slider_sizes
from innerworks.circuits.scores import Scores

GRAPH, TASKS, TOKENS = Graph(32, 32, 4096), 10, 60


def _made_up(seed: int) -> Exploration:
    """Edges are scattered over every head, which gives the most nodes to draw."""
    rng = np.random.default_rng(seed)
    scores = Scores(GRAPH, rng.standard_t(2, (1, GRAPH.edges)).astype(np.float32), (1,))
    cells = pd.MultiIndex.from_product([scores.top(edges=MOST_EDGES).to_frame().edge, range(-10, 0)])
    positions = cells.to_frame(name=["edge", "position"]).reset_index(drop=True)
    attention = {head: torch.full((16, TOKENS), 1 / TOKENS) for head in GRAPH.head_names}
    curve = np.linspace(0, 1, len(slider_sizes(GRAPH))).tolist()
    return Exploration(
        scores, curve, [" a"] * TOKENS, positions.assign(score=rng.random(len(cells))), 1, attention
    )


def run() -> Iterator[Row]:
    """By the clock, until the next frame is drawn."""
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        yield "The explorer", "not run: needs Chromium", ""
        return
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = pictures.write_explorer(Path(folder, "page.html"), {f"{n}": _made_up(n) for n in range(TASKS)})
        page = playwright.chromium.launch(executable_path=browser).new_page()

        def seconds(action: Callable[[], object]) -> float:
            start = time.perf_counter()
            action()
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            return time.perf_counter() - start

        opening = seconds(lambda: page.goto(file.as_uri()))
        moving = seconds(lambda: page.fill("#size", str(len(slider_sizes(GRAPH)) - 1)))
        measured = (
            f"{file.stat().st_size / 1e6:.0f} MB, opens in {opening:.1f} s, a slider's move {moving:.1f} s"
        )
    yield f"The explorer with {TASKS} tasks of {GRAPH.edges:,} edges", measured, ""
