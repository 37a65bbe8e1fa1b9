"""Read settings from YAML, and check them against typed sections."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

from innerworks.core.errors import InputError

Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """Unknown keys are refused, and nothing is coerced: `true` is no count and "5" no number."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


Schema = TypeVar("Schema", bound=Section)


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


def checked(schema: type[Schema], values: dict[str, Any]) -> Schema:
    """The values as a `schema`. The error names every key that is unknown, missing or out of range."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problems = "\n  ".join(map(_describe, error.errors()))
        raise InputError(f"params.yaml cannot be used:\n  {problems}") from None
