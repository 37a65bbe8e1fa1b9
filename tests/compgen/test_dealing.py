"""Masks, scores and erasures dealt out whole to a group of workers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from innerworks import compgen
from innerworks.core.files import content_hash, read_json
from innerworks.project.params import load_params

RUN = Path(__file__).parents[1] / "release/e4ed7a3/run"
WORKER = """
import sys, torch
from innerworks import compgen
from innerworks.compgen.study import subnetworks
from innerworks.project.params import load_params

rank, meeting, params = int(sys.argv[1]), sys.argv[2], load_params(sys.argv[3]).compgen
torch.set_num_threads(int(sys.argv[4]))
torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=2)
train_mask = subnetworks.train_mask
subnetworks.train_mask = lambda *args, **options: print(options["label"]) or train_mask(*args, **options)
for step in (compgen.find_subnetworks, compgen.score_and_scrub):
    step(params, compgen.Cell("mt", 0), device="cpu", checkpoint="kept")
torch.distributed.destroy_process_group()
"""


def results(cell):
    files = (*cell.masks.glob("*.safetensors"), *cell.results.glob("*.csv"))
    return {file.name: content_hash(file) for file in files}


@pytest.mark.slow
def test_two_workers_share_the_jobs_and_give_the_bytes_of_one(tmp_path):
    params = load_params(RUN / "params.yaml").compgen
    one, two = (compgen.Cell("mt", 0, tmp_path / name) for name in ("one", "two"))
    for cell in (one, two):
        compgen.prepare_corpus(params, cell.root)
        compgen.train_base_model(params, cell, device="cpu")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": loopback}
    arguments = (tmp_path / "meeting").as_uri(), RUN / "params.yaml", str(torch.get_num_threads())
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, rank, *arguments], cwd=two.root, env=env, stdout=subprocess.PIPE
        )
        for rank in "01"
    ]
    try:
        compgen.find_subnetworks(params, one, device="cpu")
        compgen.score_and_scrub(params, one, device="cpu")
        hands = [worker.communicate(timeout=300)[0].splitlines() for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0]
    masks = read_json(one.masks / "masks.json", "compgen-masks")["masks"]
    assert len({*hands[0], *hands[1]}) == len(masks) == 2 * len(hands[0]) == 2 * len(hands[1])
    assert results(two) == results(one) and "sites.csv" in results(one)
    record = read_json(two.results / "environment.json", "environment")
    assert (record["workers"], record["dtype"]) == ("2", "float32")
