import json
import math

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from innerworks.pipeline import files
from innerworks.pipeline.errors import InputError
from innerworks.pipeline.kernels import linear
from innerworks.pipeline.resume import Checkpoint
from innerworks.pipeline.tensors import load_tensors, save_tensors


@given(st.lists(st.text("=+-@'\t\r\n\",a 0NA", min_size=1), min_size=1))
def test_text_survives_a_table_and_is_never_a_formula(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    files.write_table(path, pd.DataFrame({"text": texts, "number": -1.5}))
    table = files.read_table(path, text=("text",))
    assert table.text.tolist() == texts and (table.number == -1.5).all()
    assert not pd.read_csv(path, dtype=str, keep_default_na=False).text.str.match(r"[=+\-@\t\r]").any()


def test_metrics_are_strict_json(tmp_path):
    files.write_metrics(tmp_path / "m.json", "study", {"p": math.nan, "x": {"y": math.inf}})
    expected = {"study": {"p": None, "x": {"y": None}, "format_version": 1}}
    assert json.loads((tmp_path / "m.json").read_text()) == expected


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "a.json").write_text('{"format": "thing", "format_version": 2}')
    (tmp_path / "a.csv").write_text("x,format_version\n1,2\n")
    for read in (
        lambda: files.read_json(tmp_path / "a.json", "thing"),
        lambda: files.read_table(tmp_path / "a.csv"),
    ):
        with pytest.raises(InputError, match="format version 2"):
            read()


def test_the_same_tensors_give_the_same_bytes(tmp_path):
    for number in range(5):
        save_tensors(
            tmp_path / str(number), "thing", {"b": torch.ones(2), "a": torch.zeros(3)}, {"x": 1, "y": 2}
        )
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    assert load_tensors(tmp_path / "0", "thing")[1] == {"x": 1, "y": 2}


def test_a_truncated_checkpoint_is_reported_and_not_used(tmp_path, caplog):
    Checkpoint(tmp_path).save({"x": torch.ones(100)})
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-8])
    assert Checkpoint(tmp_path).load() is None
    assert f"{path} is damaged" in caplog.text


@pytest.mark.parametrize("layout", ["plain", "transposed", "sliced"])
def test_linear_and_its_gradients_match_float64(layout):
    torch.manual_seed(0)
    weight = {
        "plain": torch.randn(160, 128),
        "transposed": torch.randn(128, 160).T,
        "sliced": torch.randn(160, 200)[:, :128],
    }
    inputs = [torch.randn(4, 50, 128), weight[layout], torch.randn(160)]
    results = []
    for function, dtype in ((linear, torch.float32), (torch.nn.functional.linear, torch.float64)):
        leaves = [x.to(dtype).detach().requires_grad_() for x in inputs]
        y = function(*leaves)
        results.append([y, *torch.autograd.grad(y.sin().sum(), leaves)])
    for ours, exact in zip(*results, strict=True):
        torch.testing.assert_close(ours.double(), exact, atol=1e-3, rtol=1e-4)
