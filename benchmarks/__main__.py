"""Print the benchmarks as a Markdown table: all of them, or those that are named."""

import sys
from importlib import import_module

from innerworks.core.environment import environment
from innerworks.core.heap import reuse_freed_memory

BENCHMARKS = (
    "engine",
    "scorers",
    "hooked",
    "neurons",
    "explorer",
    "peer",
    "scale",
    "precision",
    "training",
    "training_rate",
    "generation",
    "architectures",
    "gpu_circuits",
    "gpu_compgen",
)


def main(names: list[str]) -> None:
    """Run the named groups, printing each row as it is measured."""
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from {', '.join(BENCHMARKS)}.")
    reuse_freed_memory()
    machine = environment()
    print(f"{machine['hardware']}, torch {machine['torch']}\n\n| Work | Measured | Target |\n|---|---|---|")
    for name in names or BENCHMARKS:
        for row in import_module(f"benchmarks.{name}").run():
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
