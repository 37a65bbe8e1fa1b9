"""Start a stage's workers: through `run.launcher`, or `run.workers` of them on this machine."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import torch.multiprocessing

from innerworks.core.devices import choose_device, total_memory
from innerworks.core.errors import InputError
from innerworks.pipeline.settings import RunParams

_WORKER_FLAG = "INNERWORKS_WORKER"
_MOST_ON_A_CPU = 8  # a stage has few more jobs than this, so further cores serve better as threads
_AFTER_A_FAILURE = "its message is above. Nothing was recorded, and the next run resumes."


def is_worker() -> bool:
    """Whether a launcher started this process, be it `run.launcher` or the user's own."""
    return _WORKER_FLAG in os.environ or "RANK" in os.environ


def launch(launcher: str, module: str, args: list[str]) -> None:
    """Run the stage again under the launcher, in which variables such as `$MASTER_ADDR` are filled in."""
    command = [*shlex.split(os.path.expandvars(launcher)), "-m", module, *args]
    if shutil.which(command[0]) is None:
        raise InputError(f"run.launcher starts with {command[0]!r}, which is not on the PATH.")
    status = subprocess.run(command, env={**os.environ, _WORKER_FLAG: "1"}).returncode
    if status:
        raise InputError(
            f"A worker of `{shlex.join(command)}` failed (exit status {status}); {_AFTER_A_FAILURE}"
        )


def local_count(params: RunParams, each_needs: int) -> int:
    """What `run.workers` stands for: by `auto`, a worker per GPU, or per core as far as memory reaches."""
    device = choose_device(params.device)
    if params.workers != "auto":
        return params.workers
    if device.type == "cuda":
        return 1 if ":" in params.device else torch.cuda.device_count()
    cores = torch.get_num_threads() // (params.threads or 1)
    return max(1, min(cores, _MOST_ON_A_CPU, total_memory(device) // 2 // each_needs))


def _become_worker(rank: int, count: int, threads: int, work: Callable[[str], None], meeting: str) -> None:
    os.environ.update(dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)))
    os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(count)))
    if sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # they talk to this machine alone
    torch.set_num_threads(threads)
    work(meeting)


def start_here(work: Callable[[str], None], count: int, device: torch.device) -> None:
    """Call `work` in so many processes, with the URL at which they meet. They share out the cores."""
    # A fork saves importing torch again, but CUDA does not survive one.
    method = "fork" if sys.platform == "linux" and device.type == "cpu" else "spawn"
    threads = max(1, torch.get_num_threads() // count)
    with tempfile.TemporaryDirectory() as folder:
        arguments = (count, threads, work, Path(folder, "meeting").as_uri())
        try:
            torch.multiprocessing.start_processes(_become_worker, arguments, count, start_method=method)
        except torch.multiprocessing.ProcessExitedException as error:
            raise InputError(
                f"A worker failed (exit status {error.exit_code}); {_AFTER_A_FAILURE} "
                "If memory ran out, lower run.workers."
            ) from None
