from functools import reduce
from pathlib import Path

import pytest

from innerworks.core.errors import InputError
from innerworks.core.params import read_yaml
from innerworks.project.params import parse_params

PARAMS = Path(__file__).parents[2] / "params.yaml"


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("circuits.stepz", 5, "circuits.stepz: unknown key"),
        ("typo", 1, "typo: unknown key"),
        ("circuits.steps", 0, "circuits.steps: .*greater than 0, not 0"),
        ("circuits.steps", True, "circuits.steps: .*integer, not True"),
        ("circuits.share", 2.5, "circuits.share: .*not 2.5"),
        ("circuits.share", float("nan"), "circuits.share"),
        ("circuits.tasks", ["sums"], "circuits.tasks.0: .*'arithmetic'.*not 'sums'"),
        ("circuits.tasks", ["pronoun", "pronoun"], "pronoun more than once"),
        ("circuits.own_tasks", {"a; b": {"file": "a.csv", "group": "a"}}, "circuits.own_tasks.a; b"),
        ("circuits.own_tasks", {"mine": {"file": "a.csv"}}, "circuits.own_tasks.mine.group: missing"),
        ("circuits.statistics.groups", ["calculation", "music"], "names 'music'"),
        ("circuits.statistics.shared", ["pronoun", "music"], "names 'music'"),
        ("run.device", "gpu", "run.device"),
    ],
)
def test_a_bad_key_or_value_is_refused_by_name(key, value, message):
    values = read_yaml(PARAMS)
    *path, last = key.split(".")
    reduce(dict.__getitem__, path, values)[last] = value
    with pytest.raises(InputError, match=message):
        parse_params(values)


def test_exponents_are_numbers(tmp_path):
    (tmp_path / "p.yaml").write_text("rate: 1e-3\n")
    assert read_yaml(tmp_path / "p.yaml") == {"rate": 0.001}


def test_the_presets_name_the_papers_models():
    models = {name: preset.id for name, preset in parse_params(read_yaml(PARAMS)).models.items()}
    assert (models["llama"], models["qwen3-8b"]) == ("meta-llama/Llama-3.1-8B", "Qwen/Qwen3-8B")
