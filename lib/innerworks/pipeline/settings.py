"""The outline of params.yaml, and its section `run`. Each study fills in the types of its own sections."""

from typing import Annotated, Any, Literal

from pydantic import Field

from innerworks.core.params import Positive, Section


class RunParams(Section):
    """How the work is done, not what it is. No stage lists these keys."""

    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
    threads: Positive | None
    launcher: str | None
    checkpoint_seconds: Annotated[float, Field(ge=0)]
    workers: Positive | Literal["auto"] = 1
    compile: bool = False


class ParamsFile(Section):
    """The top-level keys. A stage checks those of its own study, so it depends on no code of the other."""

    model: Any
    models: Any
    circuits: Any
    compgen: Any
    run: RunParams
