from itertools import combinations

import numpy as np
import pytest

from innerworks.analysis.circuits.groups import cells, compare, exact_test, mann_whitney, normalise
from innerworks.circuits.graph import Graph
from innerworks.circuits.scores import Scores
from innerworks.circuits.study.intervals import Bootstrap, Estimate, competence, split_half_iou

FOUR, SIX = [0, 1, 2, 3], [4, 5, 6, 7, 8, 9]


def test_the_papers_cell_counts():
    matrix = np.zeros((10, 10))
    assert [len(part) for part in cells(matrix, FOUR, SIX, ordered=True)] == [12, 48]
    assert [len(part) for part in cells(matrix, FOUR, SIX, ordered=False)] == [6, 24]


@pytest.mark.parametrize(("size", "chosen"), [(10, 4), (4, 3)])
def test_the_exact_test_counts_relabellings(size, chosen):
    matrix = np.random.default_rng(0).random((size, size))

    def difference(first):
        inside = np.isin(range(size), first)
        within = np.outer(inside, inside) & ~np.eye(size, dtype=bool)
        return matrix[within].mean() - matrix[inside[:, None] != inside].mean()

    every = np.array([difference(first) for first in combinations(range(size), chosen)])
    p = exact_test(matrix, list(range(chosen)), list(range(chosen, size)))
    assert p == pytest.approx(np.mean(every >= every[0]))


def test_perfect_separation_gives_one_in_210():
    matrix = np.zeros((10, 10))
    matrix[:4, :4] = 1
    assert exact_test(matrix, FOUR, SIX) == pytest.approx(1 / 210)


def test_the_exact_test_holds_its_level_where_tasks_have_their_own_effects_and_the_u_test_does_not():
    rng = np.random.default_rng(0)
    nulls = [own[:, None] + own + rng.normal(0, 0.3, (10, 10)) for own in rng.normal(size=(1000, 10))]
    exact = np.mean([exact_test(matrix, FOUR, SIX) <= 0.05 for matrix in nulls])
    paper = np.mean([mann_whitney(matrix, FOUR, SIX, ordered=True) <= 0.05 for matrix in nulls])
    assert 0.025 < exact < 0.07 and paper > 0.1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("first", "second"), [([], [1]), ([0], [1]), ([0, 1], []), ([0, 1], [3])])
def test_what_cannot_be_tested_is_unknown(first, second):
    matrix = np.ones((4, 4))
    matrix[:, 3] = np.nan
    row = compare(Estimate(matrix, matrix[None]), first, second, ordered=True)
    assert np.isnan([row["p"], row["p_exact"], row["difference"]]).all()


def test_normalisation():
    matrix = np.array([[2.0, 1.0], [2.0, 4.0]])
    assert normalise(matrix, "row").tolist() == [[1, 0.5], [0.5, 1]]
    assert normalise(matrix, "column").tolist() == [[1, 0.25], [1, 1]]


def test_faithfulness_intervals_cover_the_truth():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        gap = rng.normal(4, 2, 48)
        arrays = {"clean": gap / 2, "corrupted": -gap / 2, "own": (0.2 * gap + rng.normal(size=48))[None]}
        low, high = Bootstrap(400, 0).faithfulness("task", arrays, "own").interval
        covered.append(low[0] < 0.7 < high[0])
    assert 0.9 < np.mean(covered) < 0.98


def test_iou_intervals_cover_the_mean_iou_at_this_many_pairs():
    rng, graph = np.random.default_rng(0), Graph(4, 6, 1)
    truth = rng.standard_t(2, graph.edges) + rng.standard_t(2, (2, 1, graph.edges))

    def draw():
        return [Scores(graph, (t + rng.normal(0, 2, (8, graph.edges))).astype("f"), (1,) * 8) for t in truth]

    estimates = [Bootstrap(40, 0).iou(draw(), 0.1) for _ in range(80)]
    mean = np.mean([e.value[0, 1] for e in estimates])
    assert np.mean([e.interval[0][0, 1] < mean < e.interval[1][0, 1] for e in estimates]) > 0.9


def test_split_halves_of_equal_folds_agree_and_those_of_noise_do_not():
    graph = Graph(4, 6, 1)
    noise = np.random.default_rng(0).normal(size=(8, graph.edges)).astype("f")
    assert split_half_iou(Scores(graph, noise[[0] * 8], (1,) * 8), 0.1) == 1
    assert split_half_iou(Scores(graph, noise, (1,) * 8), 0.1) < 0.12


@pytest.mark.parametrize(("right", "gap", "solved"), [(31, 1, True), (30, 1, False), (48, 0, False)])
def test_solved_needs_accuracy_and_a_gap(right, gap, solved):
    clean = np.where(np.arange(48) < right, 1.0, -1.0)
    arrays = {"clean": clean, "corrupted": clean - gap + np.resize([0.1, -0.1], 48)}
    assert competence("task", arrays, Bootstrap(200, 0))["solved"] is solved
