"""All of params.yaml as typed values. A stage reads only its own study's part."""

from pathlib import Path
from typing import Any

from innerworks.circuits.study.controls import CircuitsFile
from innerworks.compgen.study.params import CompgenParams
from innerworks.core.params import checked, read_yaml


class Params(CircuitsFile):
    """The whole file: `model`, `models`, `circuits`, `compgen` and `run`."""

    compgen: CompgenParams


def parse_params(values: dict[str, Any]) -> Params:
    """Check the values of a params file, and name every key that is unknown, missing or out of range."""
    return checked(Params, values)


def load_params(path: str | Path = "params.yaml") -> Params:
    """Read the params file at `path` and check it. Each key becomes an attribute, as in `.compgen.seeds`."""
    return parse_params(read_yaml(path))
