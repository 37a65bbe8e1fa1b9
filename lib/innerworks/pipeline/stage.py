"""Run a stage script: check params, start workers, guard against edits, and report errors plainly."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from innerworks.pipeline.errors import InputError, show_messages
from innerworks.pipeline.files import value_hash
from innerworks.pipeline.heap import reuse_freed_memory
from innerworks.pipeline.params import Params, parse_params, read_yaml
from innerworks.pipeline.scratch import Declaration, claim

if TYPE_CHECKING:
    import torch

    from innerworks.pipeline.resume import Checkpoint

_PARAMS = "params.yaml"
_WORKER_FLAG = "INNERWORKS_WORKER"


@dataclass
class Run:
    """What a stage's `main` is given. torch is imported only by stages that ask for a device."""

    params: Params
    args: list[str]
    scratch: Path = Path(".scratch")

    @cached_property
    def device(self) -> "torch.device":
        """The device of `run.device`, with the threads set and, on CUDA, deterministic kernels asked for."""
        import torch

        from innerworks.pipeline.devices import choose_device

        if self.params.run.threads is not None:
            torch.set_num_threads(self.params.run.threads)
        device = choose_device(self.params.run.device)
        if device.type == "cuda":
            # cuBLAS repeats its sums only with a fixed workspace.
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True, warn_only=True)
        return device

    def checkpoint(self, name: str) -> "Checkpoint":
        """A place in this stage's scratch folder for one piece of work."""
        from innerworks.pipeline.resume import Checkpoint

        return Checkpoint(self.scratch / name, every=self.params.run.checkpoint_seconds)


@contextmanager
def _guarded(module: str, run: Run, values: dict[str, Any], layout: object) -> Iterator[Path]:
    """Hold the scratch folder, and fail if the stage's inputs change meanwhile.

    DVC hashes dependencies after a stage ends, so it would record the new ones beside the old result.
    """
    stage = Declaration.find(module, run.args)
    before = stage.fingerprint(values)
    with claim(stage.name, value_hash([before, layout])) as scratch:
        try:
            yield scratch
            after = stage.fingerprint(read_yaml(_PARAMS))
            if changed := [name for name in before if before[name] != after[name]]:
                if set(changed) & set(stage.deps):  # the kept work may come from either version
                    shutil.rmtree(scratch)
                raise InputError(
                    f"{', '.join(changed)} changed while the stage {stage.name} ran, so its result was "
                    "not recorded. Run it again."
                )
        except BaseException:
            stage.remove_outputs()
            raise


def _launch(launcher: str, module: str, args: list[str]) -> None:
    command = [*shlex.split(launcher), "-m", module, *args]
    if shutil.which(command[0]) is None:
        raise InputError(f"run.launcher starts with {command[0]!r}, which is not on the PATH.")
    status = subprocess.run(command, env={**os.environ, _WORKER_FLAG: "1"}).returncode
    if status:
        raise InputError(
            f"A worker of `{shlex.join(command)}` failed (exit status {status}); its message is above. "
            "Nothing was recorded, and the next run resumes."
        )


def _work_in_group(main: Callable[[Run], None], module: str, run: Run, values: dict[str, Any]) -> None:
    from innerworks.pipeline import workers

    with workers.joined(run.device), ExitStack() as stack:
        if workers.is_leader():
            layout = [run.device.type, workers.count()]
            run.scratch = stack.enter_context(_guarded(module, run, values, layout))
        # All take the leader's folder and params, even if params.yaml was edited while they started.
        run.scratch, run.params = workers.gather((run.scratch, run.params))[0]
        main(run)
        workers.gather(None)  # the leader must not call the stage finished before the others are


def _run(main: Callable[[Run], None], parallel: bool) -> None:
    spec = sys.modules["__main__"].__spec__
    if spec is None:
        raise InputError("Start a stage with `dvc repro` or `python -m stages.NAME`.")
    values = read_yaml(_PARAMS)
    run = Run(parse_params(values), sys.argv[1:])
    if not parallel:
        with _guarded(spec.name, run, values, None) as run.scratch:
            main(run)
    elif run.params.run.launcher and _WORKER_FLAG not in os.environ:
        _launch(run.params.run.launcher, spec.name, run.args)
    else:
        _work_in_group(main, spec.name, run, values)


def run_stage(main: Callable[[Run], None], *, parallel: bool = False) -> None:
    """Run `main`; with `parallel`, in every worker of `run.launcher`, of which the leader writes outputs."""
    show_messages()
    reuse_freed_memory()
    try:
        _run(main, parallel)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. The next run resumes.")
