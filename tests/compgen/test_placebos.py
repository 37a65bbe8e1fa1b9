"""Placebos for erasure, on models of which it is known whether they use the concept."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import one_hot

from innerworks import probing
from innerworks.core.errors import InputError, InputWarning
from innerworks.probing.erasers import rank


@pytest.mark.parametrize("seed", range(4))
def test_predictions_are_those_of_least_squares(seed):
    random = np.random.default_rng(seed)
    words, places = random.zipf(1.5, 400) % 40, random.integers(0, 9, 400)
    labels = random.random((400, 3)) < 0.2
    design = np.hstack([words[:, None] == np.arange(40), places[:, None] == np.arange(9)]).astype(float)
    expected = design @ np.linalg.lstsq(design, labels.astype(float))[0]
    np.testing.assert_allclose(probing.predicted_labels(labels, words, places), expected, atol=1e-8)
    means = [labels[words == word].mean(0) for word in words]
    np.testing.assert_allclose(probing.predicted_labels(labels, [f"w{w}" for w in words]), means, atol=1e-8)


@pytest.mark.parametrize(
    ("by", "cause"),
    [
        ((), "flat list"),
        (([0.5, 1.0, 0.5, 1.0],), "whole number"),
        (([[0, 1], [0, 1]],), "flat list"),
        (([0, 1, 0, 1], [0, 1]), "equally long"),
        (([0, 1, 0],), "the factors have 3 tokens"),
    ],
)
def test_factors_that_do_not_fit_are_refused(by, cause):
    with pytest.raises(InputError, match=cause):
        probing.predicted_labels([0, 1, 1, 0], *by)


def test_words_that_hardly_repeat_give_a_warning():
    with pytest.warns(InputWarning, match="repeats the labels"):
        probing.predicted_labels([0, 1, 1, 0], list("abca"))


def tokens():
    """Words 0 and 1 are nouns, and a third of them are heads. The activations hold the word, and noise."""
    generator = torch.Generator().manual_seed(0)
    words = torch.randint(4, (6000,), generator=generator)
    noun = words < 2
    head = noun & (torch.rand(6000, generator=generator) < 1 / 3)
    x = 0.05 * torch.randn(6000, 24, generator=generator)
    x[:, :4] += one_hot(words)
    return words, noun, head, x


def sites_of(x):
    model = nn.Sequential(nn.Identity())
    return model, probing.Sites(model, "0", lambda model, batch: model(batch), [x])


def kept(model, erasers, x, readout, truth):
    """The share of the gap between the two classes that a readout keeps."""
    with probing.erasing(model, erasers):
        before, after = x @ readout, model(x) @ readout
    return float(
        (after[truth].mean() - after[~truth].mean()) / (before[truth].mean() - before[~truth].mean())
    )


def test_the_placebo_shows_that_harm_to_a_reader_of_words_is_not_about_the_concept():
    words, noun, head, x = tokens()
    model, sites = sites_of(x)
    scrubber, readout = sites.fit(head), torch.tensor([1.0, 1.0] + [0.0] * 22)
    assert kept(model, scrubber, x, readout, noun) < 0.05
    assert kept(model, sites.random(scrubber), x, readout, noun) > 0.7  # so the random control is misled
    assert kept(model, sites.placebo(scrubber, head, words), x, readout, noun) < 0.05


def test_the_placebo_spares_a_reader_of_the_concept():
    words, noun, head, x = tokens()
    x[:, 4] += head
    model, sites = sites_of(x)
    scrubber, readout = sites.fit(head), torch.eye(24)[4]
    among_nouns = x[noun], readout, head[noun]
    assert kept(model, scrubber, *among_nouns) < 0.05
    assert kept(model, sites.placebo(scrubber, head, words), *among_nouns) > 0.95


@pytest.mark.parametrize("removed", [1, 3, 6])
def test_a_placebo_has_the_rank_of_its_scrubber_whatever_the_rank_of_the_prediction(removed):
    words, _, _, x = tokens()
    x -= x.mean(1, keepdim=True)  # as after a norm, one direction does not vary
    x, labels = x.double(), one_hot(words).double()  # the words predict three directions
    _, sites = sites_of(x)
    placebo = sites.placebo(sites.fit(x[:, 5 : 5 + removed]), labels, words)
    eraser = placebo.erasers[0]
    assert rank(eraser) == removed
    torch.testing.assert_close(
        eraser.proj_right @ eraser.proj_left, torch.eye(removed).double(), atol=1e-3, rtol=0
    )
    assert (placebo.residues()["0"]["labels_left"] == 0) == (removed >= 3)


def test_the_balanced_erasure_spares_a_reader_of_words_and_harms_one_of_the_concept():
    words, noun, head, x = tokens()
    x[:, 4] += head
    model, sites = sites_of(x)
    balanced, of_words = sites.balanced(head, words), torch.tensor([1.0, 1.0] + [0.0] * 22)
    assert kept(model, balanced, x, of_words, noun) == pytest.approx(1, abs=0.01)
    assert kept(model, balanced, x[noun], torch.eye(24)[4], head[noun]) < 0.05


def test_the_balanced_erasure_misses_a_concept_whose_sign_differs_from_word_to_word():
    words, _, head, x = tokens()
    x[:, 4] += head * (1 - 2 * words)
    model, sites = sites_of(x)
    first = words == 0
    assert kept(model, sites.balanced(head, words), x[first], torch.eye(24)[4], head[first]) > 0.8
