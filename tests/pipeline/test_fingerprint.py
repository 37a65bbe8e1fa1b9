"""The fingerprint of unfinished work: weights by their bytes, and functions by their code."""

import subprocess
import sys
from functools import partial
from types import ModuleType

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from innerworks.core.fingerprint import fingerprint

METRIC = """
import functools, torch
LIMIT, WEIGHTS = 50, torch.ones(3)

class Scale:
    factor = 1.0
    def __call__(self, x):
        return self.factor * x * 2

@functools.cache
def margin():
    return 7

@torch.no_grad()
def bounded(x, low=-50):
    return x.clamp(low, LIMIT + margin())

def score(logits, pairs):
    return Scale()(bounded(logits))[:, :3] @ WEIGHTS + sum(0.5 for _ in pairs) if pairs else score(0, [0])
"""


def defined(text):
    exec(compile(text, "metric.py", "exec"), names := {"__name__": "metric"})
    return names["score"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 50", "= 4"),
        ("low=-50", "low=-4"),
        ("ones", "zeros"),
        ("x.clamp", "x.clip"),
        (":3]", "-3:]"),
        ("0.5", "0.25"),
        ("return 7", "return 8"),
        ("x * 2", "x / 2"),
        ("1.0", "1.5"),
    ],
)
def test_an_edit_to_a_function_or_to_anything_it_names_changes_its_fingerprint(old, new):
    assert old in METRIC
    assert fingerprint(defined(METRIC)) == fingerprint(defined(f"# A comment changes nothing.\n{METRIC}"))
    assert fingerprint(defined(METRIC)) != fingerprint(defined(METRIC.replace(old, new)))


def test_closures_partials_and_modules_count_by_their_values():
    def clamped(limit):
        return lambda x: x.clamp(-limit, limit)

    for make in (
        clamped,
        lambda n: partial(torch.clamp, max=n),
        lambda n: np.full(5000, n),
        torch.nn.Softplus,
    ):
        assert fingerprint(make(4)) == fingerprint(make(4)) != fingerprint(make(50))
    assert fingerprint(torch.nn.Linear(2, 2)) != fingerprint(torch.nn.Linear(2, 2))


def test_a_helper_counts_through_any_chain_of_the_users_own_modules():
    def through_modules(text):
        outer, inner = ModuleType("mine"), ModuleType("mine.inner")
        outer.inner, inner.outer, inner.score = inner, outer, defined(text)
        return eval(compile("lambda x: outer.inner.score(x)", "mine.py", "eval"), {"outer": outer})

    same, again, other = map(through_modules, (METRIC, METRIC, METRIC.replace("= 50", "= 4")))
    assert fingerprint(same) == fingerprint(again) != fingerprint(other)


def test_another_process_gets_the_same_fingerprint():
    lines = [METRIC, "from innerworks.core.fingerprint import *", "print(fingerprint(score, {'a', 'b'}))"]
    code = "\n".join(lines)
    first, second = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(2))
    assert first == second


@given(st.permutations(range(8)), st.sampled_from([torch.float32, torch.bfloat16]))
def test_weights_count_by_their_bytes_whatever_their_layout(order, dtype):
    weight = torch.arange(32.0).view(4, 8).to(dtype)
    assert fingerprint(weight.T.contiguous().T) == fingerprint(weight) != fingerprint(weight.view(8, 4))
    assert (fingerprint(weight[:, order]) == fingerprint(weight)) == (order == list(range(8)))


def test_a_view_of_one_element_or_none_counts_as_its_copy():
    for view in (torch.arange(8.0)[None, :][:, 5], torch.tensor(5.0), torch.ones(3, 4)[:0, 1]):
        assert fingerprint(view) == fingerprint(torch.tensor(view.tolist())) != fingerprint(torch.ones(1))


HOLDERS = [
    "class A:\n _k = 50\nx = A()",
    "class A:\n @functools.cached_property\n def k(self): return 50\nx = A()",
    "class A(typing.NamedTuple):\n n: int\n def k(self): return 50\nx = A(1)",
    "class A:\n __slots__ = ()\n def k(self): return 50\nx = A()",
    "x = types.SimpleNamespace(k=lambda: 50)",
    "x = numpy.vectorize(lambda n: 50)",
    "x = torch.tensor([0.0, 50]).to_sparse()",
    "def make():\n if False: later = 1\n return lambda: later + 50\nx = make()",
]


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_constant_counts_wherever_it_is_held(holder):
    text = f"import functools, numpy, torch, types, typing\n{holder}\nscore = lambda: x"
    same, again, other = (fingerprint(defined(t)) for t in (text, text, text.replace("50", "4")))
    assert same == again != other
