import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from innerworks import circuits
from innerworks.circuits.graph import Graph
from innerworks.circuits.methods import baselines
from innerworks.circuits.scores import ModelId, circuit_size, expect_same_model
from innerworks.core.errors import InputError, InputWarning

GRAPH = Graph(3, 2, 8)
NAMES = GRAPH.names(np.arange(GRAPH.edges)).tolist()
seeds = st.integers(0, 2**31)


def scores_of(values, graph=GRAPH):
    return circuits.Scores(graph, np.array([values], dtype=np.float32), (1,))


def named(*edges):
    return circuits.Circuit.from_edges(GRAPH, np.array([NAMES.index(edge) for edge in edges], dtype=int))


def drawn(seed, share=0.15):
    return circuits.Circuit(GRAPH, np.random.default_rng(seed).random(GRAPH.edges) < share)


@pytest.mark.parametrize(
    ("layers", "heads", "edges"),
    [(12, 12, 32_491), (30, 9, 123_211), (32, 32, 1_592_881), (36, 32, 2_022_463)],
)
def test_edge_counts(layers, heads, edges):
    assert Graph(layers, heads, 1).edges == edges


@given(seeds, st.floats(0, 1))
def test_top_is_a_stable_sort_by_absolute_score(seed, share):
    values = np.random.default_rng(seed).integers(-3, 4, GRAPH.edges)
    expected = np.argsort(-np.abs(values), kind="stable")[: circuit_size(GRAPH, share)]
    assert scores_of(values).top(share).edges.tolist() == sorted(expected)


def test_equal_scores_yield_exactly_k_edges():
    assert scores_of(np.ones(GRAPH.edges)).top(0.1).edges.tolist() == list(range(GRAPH.edges // 10))


def test_a_share_is_read_as_typed():
    class Hundred:
        edges = 100

    assert [circuit_size(Hundred, share) for share in (0, 0.29, np.float64(0.57), 1)] == [0, 29, 57, 100]


@pytest.mark.parametrize("share", [-0.1, 2.5, float("nan")])
def test_a_share_outside_0_to_1_is_refused(share):
    with pytest.raises(InputError, match="between 0 and 1"):
        scores_of(np.ones(GRAPH.edges)).top(share)


@given(seeds, seeds)
def test_iou_is_that_of_the_edge_names(a, b):
    first, second = (set(drawn(seed).to_frame().edge) for seed in (a, b))
    assert circuits.iou(drawn(a), drawn(b)) == len(first & second) / len(first | second)


def test_circuits_of_different_models_are_refused():
    other = Graph(2, 2, 8)
    with pytest.raises(InputError, match="different models"):
        circuits.iou(drawn(0), scores_of(np.ones(other.edges), other).top(0.5))


def test_pruning_removes_dead_chains():
    live = ["input->a0.h0<v>", "a0.h0->logits"]
    unread = ["input->a0.h1<q>", "a0.h1->m0", "m0->a1.h0<k>"]
    unfed = ["a1.h1->m1", "m1->m2", "m2->logits"]
    assert named(*live, *unread, *unfed).prune() == named(*live)


@given(seeds)
def test_pruning_keeps_exactly_the_edges_on_a_path(seed):
    circuit = drawn(seed)
    ends = {
        name: (name.split("->")[0], name.split("->")[1].split("<")[0]) for name in circuit.to_frame().edge
    }
    fed, read = {"input"}, {"logits"}
    for _ in GRAPH.sources:
        fed |= {b for a, b in ends.values() if a in fed}
        read |= {a for a, b in ends.values() if b in read}
    assert circuit.prune() == named(*(name for name, (a, b) in ends.items() if a in fed and b in read))
    assert circuit.prune().prune() == circuit.prune()


def test_scores_and_circuits_survive_saving(tmp_path):
    scores = circuits.Scores(
        GRAPH, np.random.default_rng(0).random((2, GRAPH.edges), dtype=np.float32), (3, 2)
    )
    scores.save(tmp_path / "scores")
    scores.top(0.2).save(tmp_path / "circuit")
    assert circuits.Scores.load(tmp_path / "scores").to_frame().equals(scores.to_frame())
    assert circuits.Circuit.load(tmp_path / "circuit") == scores.top(0.2)
    with pytest.raises(InputError, match="holds 'circuit', not 'edge-scores'"):
        circuits.Scores.load(tmp_path / "circuit")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"n_layers": 3', '"n_layers": 4', "lists 100 edges"),
        ("input->m0", "input->m9", "input->m0"),
        ('"in_graph": false}}}', '"in_graph": "no"}}}', "true or false"),
        ('"cfg"', '"config"', "not a graph file"),
    ],
)
def test_a_wrong_graph_file_is_named(tmp_path, old, new, message):
    path = tmp_path / "graph.json"
    circuits.write_eap_graph(path, scores_of(np.ones(GRAPH.edges)), named("input->m0"))
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        circuits.read_eap_graph(path)


def kinds(circuit):
    """Per edge, from its name: the source's kind, and the destination without its head."""
    parts = circuit.to_frame().edge.str.replace(r"\.h\d+", "", regex=True).str.split("->")
    return sorted((source[0], destination) for source, destination in parts)


@given(seeds)
def test_a_random_circuit_matches_by_layer_and_type(seed):
    assert kinds(baselines.matched_random(drawn(seed), np.random.default_rng(seed))) == kinds(drawn(seed))


def test_chance_iou_is_that_of_random_circuits():
    rng, first, second = np.random.default_rng(0), drawn(1, 0.3), drawn(2, 0.3)
    draws = [circuits.iou(*(baselines.matched_random(c, rng) for c in (first, second))) for _ in range(500)]
    assert np.std(draws) > 0.01
    assert baselines.chance_iou(first, second) == pytest.approx(np.mean(draws), abs=0.01)


def test_the_core_holds_the_edges_common_to_most():
    found = [named(*NAMES[:count]) for count in range(1, 11)]
    assert baselines.shared_core(found, 0.8) == named(*NAMES[:3])


def test_sampled_edges_are_distinct_and_come_from_each_circuit():
    edges = baselines.sample_edges([named(*NAMES[:4]), named(*NAMES[4:8])], 12, np.random.default_rng(0))
    assert len(set(edges)) == 12 and edges[:8].tolist() == list(range(8))


def test_cpr_and_cmd_are_areas_over_the_share():
    line = np.array(baselines.MIB_SHARES)
    assert (baselines.cpr(line), baselines.cmd(1 + line)) == pytest.approx((0.5, 0.5), abs=1e-5)


def test_a_hash_of_an_earlier_release_is_not_taken_for_other_weights():
    earlier = ModelId("openai-community/gpt2", "a" * 16, "float32", "")
    with warnings.catch_warnings(action="error"):
        expect_same_model(earlier, replace(earlier, name="gpt2", weights="b" * 32))
    for other in ({"name": "tuned", "weights": "b" * 32}, {"weights": "b" * 16}, {"dtype": "bfloat16"}):
        with pytest.warns(InputWarning, match="another model of the same shape"):
            expect_same_model(earlier, replace(earlier, **other))
