"""params.yaml as typed values. Every stage checks the whole file before it does any work."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

from innerworks.pipeline.errors import InputError
from innerworks.pipeline.params.base import Positive, Section
from innerworks.pipeline.params.circuits import CircuitsParams, ModelPreset
from innerworks.pipeline.params.compgen import CompgenParams


class RunParams(Section):
    """How the work is done, not what it is. No stage lists these keys."""

    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
    threads: Positive | None
    launcher: str | None
    checkpoint_seconds: Annotated[float, Field(ge=0)]
    workers: Positive | Literal["auto"] = 1
    compile: bool = False


class Params(Section):
    """The whole file."""

    model: Annotated[str, Field(min_length=1)]
    models: dict[str, ModelPreset]
    circuits: CircuitsParams
    compgen: CompgenParams
    run: RunParams

    @property
    def preset(self) -> ModelPreset:
        """What `model` stands for: one of `models`, or else itself as a hub id or a folder."""
        return self.models.get(self.model, ModelPreset(id=self.model))


def read_yaml(path: str | Path) -> dict[str, Any]:
    """Read YAML 1.2 as DVC does. PyYAML would take `1e-3` for text."""
    try:
        values = YAML(typ="safe", pure=True).load(Path(path))
    except (OSError, YAMLError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold keys and values.")
    return values


def _describe(problem: ErrorDetails) -> str:
    key = ".".join(str(part) for part in problem["loc"] if part != "[key]")
    match problem["type"]:
        case "extra_forbidden":
            return f"{key}: unknown key"
        case "missing":
            return f"{key}: missing"
        case "value_error":
            return f"{key}: {problem['msg'].removeprefix('Value error, ')}"
    return f"{key}: {problem['msg']}, not {problem['input']!r}"


def parse_params(values: dict[str, Any]) -> Params:
    """Check the values, and name every key that is unknown, missing or out of range."""
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        problems = "\n  ".join(map(_describe, error.errors()))
        raise InputError(f"params.yaml cannot be used:\n  {problems}") from None


def load_params(path: str | Path = "params.yaml") -> Params:
    """Read and check a params file."""
    return parse_params(read_yaml(path))
