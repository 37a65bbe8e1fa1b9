"""Parity with the numbers that hannamw/EAP-IG (795f560) gives on the pairs in reference/.

The .npz archives are packed with LZMA, which halves them and which `np.load` reads like any other.
"""

import json
import lzma
from pathlib import Path

import numpy as np
import pytest

from innerworks import circuits

REFERENCE = Path(__file__).parent / "reference"


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["gpt2", "SmolLM2-135M"])
def test_scores_faithfulness_and_iou(folder):
    expected = json.loads((REFERENCE / folder / "expected.json").read_text())
    model = circuits.load_model(expected["model"])
    tasks = {name: circuits.read_pairs(REFERENCE / "pairs" / f"{name}.csv") for name in expected["sets"]}
    found = {}
    for name, pairs in tasks.items():
        assert [list(pair.clean) for pair in model.align(pairs)] == expected["sets"][name]["clean_tokens"]
        scores = circuits.attribute(model, pairs, steps=5)
        theirs = np.load(REFERENCE / folder / f"{name}.npz")
        ours = scores.to_frame().set_index("edge").score
        assert len(ours) == expected["edges"]
        np.testing.assert_allclose(ours[theirs["edges"]], theirs["scores"], atol=1e-3, rtol=0)
        found[name] = scores.top(0.025)
        assert len(found[name]) == expected["circuit_edges"]

    table = circuits.cross_faithfulness(model, tasks, found)
    for circuit in found:
        for task in tasks:
            assert table.loc[circuit, task] == pytest.approx(
                expected["faithfulness"][circuit][task], abs=0.005
            )
            overlap = circuits.iou(found[circuit], found[task])
            assert overlap == pytest.approx(expected["iou"][circuit][task], abs=0.005)
    result = circuits.faithfulness(model, tasks["sva"], found["gender"])
    means = [
        expected["sets"]["sva"]["clean"],
        expected["sets"]["sva"]["corrupted"],
        expected["patched"]["gender"]["sva"],
    ]
    assert [result.clean, result.corrupted, result.patched] == pytest.approx(means, abs=1e-3)


def test_the_librarys_graph_file_is_read_and_written(tmp_path):
    sample = tmp_path / "theirs.json"
    sample.write_bytes(lzma.decompress((REFERENCE / "gpt2" / "sva.eap-ig-graph.json.xz").read_bytes()))
    scores, circuit = circuits.read_eap_graph(sample)
    circuits.write_eap_graph(tmp_path / "graph.json", scores, circuit)
    ours, theirs = (json.loads(path.read_text()) for path in (tmp_path / "graph.json", sample))
    assert (ours["cfg"], ours["edges"]) == (theirs["cfg"], theirs["edges"])
    assert circuit.prune() == scores.top(0.025).prune()

    circuits.write_eap_graph(tmp_path / "pruned.json", scores, scores.top(0.025), prune=True)
    assert circuits.read_eap_graph(tmp_path / "pruned.json")[1] == circuit.prune()
    assert ours["nodes"] == theirs["nodes"]
