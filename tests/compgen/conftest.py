import copy
from random import Random

import pytest

from innerworks.compgen.data.generate import generate_corpus
from innerworks.compgen.seq2seq.model import Architecture
from innerworks.compgen.seq2seq.training import new_model, train
from innerworks.probing.optimise import Schedule

SMALL = Architecture(layers=2, heads=2, width=32, feed_forward=48)


@pytest.fixture(scope="session")
def reversals():
    """A task that a tiny model half learns in seconds: write 1 to 5 letters backwards, in capitals."""
    random = Random(0)
    sources = [tuple(random.choices("abcdef", k=random.randint(1, 5))) for _ in range(640)]
    return [(source, tuple(letter.upper() for letter in reversed(source))) for source in sources]


@pytest.fixture
def untrained(reversals):
    return new_model(reversals, SMALL)


@pytest.fixture(scope="session")
def _trained(reversals):
    model = new_model(reversals, SMALL)
    schedule = Schedule(epochs=6, batch_size=32, learning_rate=5e-3, decay_share=0.5, precision="float32")
    train(model, reversals, schedule)
    return model


@pytest.fixture
def trained(_trained):
    return copy.deepcopy(_trained)


@pytest.fixture(scope="session")
def corpus():
    sizes = {"validation": 8, "test": 12, "mask": 12, "mask_validation": 4, "gen": 12}
    return generate_corpus(lexicon_size=40, train=200, scrub=120, scrub_test=120, **sizes)
