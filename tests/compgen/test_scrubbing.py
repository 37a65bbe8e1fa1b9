import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu

from innerworks.compgen.data.corpus import pairs
from innerworks.compgen.seq2seq.batches import Sentences
from innerworks.compgen.seq2seq.decoding import exact_match
from innerworks.compgen.seq2seq.masks import gated_weights
from innerworks.compgen.seq2seq.model import Architecture
from innerworks.compgen.seq2seq.scrubbing import (
    Network,
    TrainingModeNetwork,
    Words,
    fit_scrubber,
    random_scrubber,
    scrubbed_matches,
)
from innerworks.compgen.seq2seq.training import new_model
from innerworks.compgen.study.causal import CausalAnalysis
from innerworks.probing import erasers as erasure


def cross_covariance(x, z):
    return ((x - x.mean(0)).T @ (z - z.mean(0)) / (len(x) - 1)).norm().item()


@pytest.fixture
def letters(trained, reversals):
    """Sentences of mixed lengths, with labels that say whether a letter is "a" and whether it is first."""
    sources = [source for source, _ in reversals[:150]]
    labels = [[letter == "a", place == 0] for source in sources for place, letter in enumerate(source)]
    return sources, Words(trained, sources), torch.tensor(labels).float()


def test_no_site_keeps_covariance_with_the_labels_when_all_erasers_are_in_place(trained, letters):
    sources, words, labels = letters
    scrubber = fit_scrubber(Network(trained), words, labels)
    seen = [[] for _ in scrubber.erasers]

    def watching(site):
        return lambda x: seen[site].append(scrubber.erasers[site](x)[0]) or seen[site][-1][None]

    with torch.no_grad():
        for source in sources:  # one at a time, so that no padding can be involved
            trained.encode(
                torch.tensor([trained.source_words.encode(source)]), erasers=[*map(watching, range(4))]
            )
    for activations, fitter, eraser in zip(seen, scrubber.fitters, scrubber.erasers, strict=True):
        assert cross_covariance(torch.cat(activations), labels) < 1e-4
        residue = erasure.residue(fitter, eraser)
        assert (residue["rank"], residue["labels_left"]) == (2, 0)
        assert residue["cross_covariance_after"] < 1e-5 < residue["cross_covariance_before"]


def test_identity_erasers_give_the_unscrubbed_score_and_a_zeroing_one_counts_at_any_site(trained, reversals):
    batches, network = Sentences(trained, reversals[:64]).by_length(64), Network(trained.eval())
    identity = [lambda x: x] * 4
    expected = exact_match(trained, reversals[:64])[batches[0].rows]
    assert scrubbed_matches(network, batches, identity).tolist() == expected.tolist()
    for site in range(4):
        zeroing = [*identity[:site], torch.zeros_like, *identity[site + 1 :]]
        assert scrubbed_matches(network, batches, zeroing).sum() < expected.sum() / 2


@pytest.mark.parametrize("constant", ["activations", "labels", "both"])
def test_constant_activations_or_labels_erase_nothing_and_stay_finite(constant):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(50, 6, generator=generator) if constant == "labels" else torch.ones(50, 6)
    labels = (torch.arange(50) % 2.0)[:, None] * (constant == "activations")
    fitter = erasure.statistics(x, labels, 1e-6)
    assert erasure.rank(fitter.eraser) == 0
    assert erasure.single_precision(fitter.eraser)(x).equal(x)
    assert erasure.random_eraser(fitter, 2, whitened=True, generator=generator)(x.double()).isfinite().all()


def test_the_librarys_default_tolerance_leaves_a_rare_label_and_ours_does_not():
    x = torch.randn(20_000, 4, generator=torch.Generator().manual_seed(0))
    labels = (torch.arange(20_000) < 40).float()[:, None]
    x[:, :1] += 3 * labels
    loose, tight = (erasure.statistics(x, labels, tolerance) for tolerance in (erasure.LIBRARY_SVD_TOL, 1e-6))
    left = erasure.residue(loose, loose.eraser)
    assert (left["rank"], left["labels_left"]) == (0, 1)
    assert left["cross_covariance_after"] == pytest.approx(cross_covariance(x, labels), rel=1e-4)
    assert cross_covariance(tight.eraser(x.double()), labels.double()) < 1e-10


@given(st.integers(0, 6), st.booleans(), st.integers(0, 99))
def test_a_random_eraser_is_a_projection_of_the_given_rank(removed, whitened, seed):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(80, 6, generator=generator) * torch.arange(1, 7)
    fitter = erasure.statistics(x, torch.zeros(80, 1), 1e-6)
    p = erasure.random_eraser(fitter, removed, whitened=whitened, generator=generator).P
    torch.testing.assert_close(p @ p, p)
    assert p.trace() == pytest.approx(6 - removed, abs=1e-9)
    symmetric = p @ fitter.sigma_xx if whitened else p  # orthogonal in the whitened or the plain metric
    torch.testing.assert_close(symmetric, symmetric.T)


def test_random_scrubbing_removes_as_much_as_leace_but_not_the_concept(trained, letters):
    _, words, labels = letters
    leace = fit_scrubber(Network(trained), words, labels)
    random = random_scrubber(Network(trained), words, leace, whitened=True, seed=0)
    assert [erasure.rank(eraser) for eraser in random.erasers] == [2] * 4
    assert erasure.residue(leace.fitters[0], random.erasers[0])["labels_left"] == 2


def test_the_probes_area_is_mann_whitneys():
    generator = torch.Generator().manual_seed(0)
    labels = (torch.rand(400, 1, generator=generator) < 0.3).float()
    x = (labels + torch.randn(400, 1, generator=generator)).round()  # with ties
    present, absent = (x[200:][labels[200:] == value].numpy() for value in (1, 0))
    expected = mannwhitneyu(present, absent).statistic / len(present) / len(absent)
    assert erasure.probe_auc(x, labels) == pytest.approx(expected)
    assert math.isnan(erasure.probe_auc(x, torch.zeros(400, 1)))


def test_training_mode_is_noisy_repeatable_and_leaves_the_model_alone(trained, reversals):
    batches = Sentences(trained, reversals[:64]).by_length(32)
    theta = {name: torch.full_like(weight, 0.5) for name, weight in gated_weights(trained).items()}
    quiet = scrubbed_matches(Network(trained, theta), batches)
    open_gates = {name: logits + 50 for name, logits in theta.items()}
    assert scrubbed_matches(TrainingModeNetwork(trained, open_gates, 0.0, seed=0), batches).equal(quiet)
    for gates, dropout in ((theta, 0.0), (open_gates, 0.4)):
        noisy = TrainingModeNetwork(trained, gates, dropout, seed=0)
        first = scrubbed_matches(noisy, batches)
        assert first.sum() < quiet.sum()
        assert first.equal(scrubbed_matches(noisy, batches))
    assert scrubbed_matches(Network(trained), batches).equal(quiet)


def test_an_analysis_reports_every_method_and_its_probe_sees_the_erasure(corpus):
    model = new_model(pairs(corpus["train"], "mt"), Architecture(1, 2, 32, 32))
    analysis = CausalAnalysis(model, corpus, "mt", "pp_iobj", svd_tol=1e-6, sentences=5)
    controls = dict.fromkeys(("probe", "random_erasure", "default_svd_tol"), True)
    tables = analysis.erase(Network(model), "dependency.mod", controls, in_training_mode=Network(model))
    methods = ["leace", "random_orthogonal", "random_whitened", "default_svd_tol", "training_mode"]
    assert [(row["method"], row["sentences"]) for row in tables["scrubbing"]] == [(m, 5) for m in methods]
    for site in tables["sites"][:2]:
        assert site["probe_before"] > 0.75 > 0.6 > site["probe_after"]


def test_a_pattern_is_scrubbed_on_its_own_sentences_in_the_chosen_scheme(corpus):
    model = new_model(pairs(corpus["train"], "mt"), Architecture(layers=1, heads=2, width=32, feed_forward=8))
    own = [example for example in corpus["scrub"] if example.pp_depth == 1]
    corpus = replace(corpus, splits={**corpus.splits, "pp_iobj.scrub": own})
    ranks = {}
    for scheme in ("authors", "nested"):
        analysis = CausalAnalysis(model, corpus, "mt", "pp_iobj", svd_tol=1e-6, sentences=2, labels=scheme)
        assert analysis.labelled == {"scrub": own, "scrub_test": corpus["scrub_test"]}
        ranks[scheme] = analysis.erase(Network(model), "constituency.iobj-mod", {})["sites"][0]["rank"]
    assert ranks == {"authors": 3, "nested": 5}  # a chain's phrases all end at one word


def test_labels_may_be_an_array_as_label_matrix_gives(trained, letters):
    _, words, labels = letters
    ours, theirs = (fit_scrubber(Network(trained), words, given) for given in (labels.numpy(), labels))
    assert torch.equal(ours.erasers[-1].P, theirs.erasers[-1].P)
