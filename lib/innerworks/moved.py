"""Import paths of earlier releases, and where their names live now.

Importing an old path makes a module with the names of its new homes. The package itself never uses one.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "circuits.controls": ["circuits.methods.baselines"],
    "circuits.engine": [],
    "circuits.engine.architecture": [
        "circuits.backends.native.families",
        "circuits.backends.base",
        "circuits.backends.native.weights",
    ],
    "circuits.measurements": ["circuits.study.measuring"],
    "circuits.source": ["circuits.models.pinning"],
    "compgen.accuracy": ["compgen.analysis.accuracy"],
    "compgen.batches": ["compgen.seq2seq.batches"],
    "compgen.causal": ["compgen.analysis.causal"],
    "compgen.data.analysis": ["compgen.data.clauses"],
    "compgen.data.labels": ["compgen.concepts", "compgen.data.marking"],
    "compgen.design": ["compgen.corpus", "compgen.study.layout"],
    "compgen.erasure": ["compgen.analysis.erasure"],
    "compgen.evaluation": ["compgen.analysis.decoding"],
    "compgen.matching": ["compgen.analysis.matching"],
    "compgen.model": ["compgen.seq2seq.model"],
    "compgen.noise": ["compgen.seq2seq.noise"],
    "compgen.optimise": ["compgen.seq2seq.optimise"],
    "compgen.scrubbing": ["compgen.analysis.scrubbing"],
    "compgen.tables": ["analysis.compgen.summary"],
    "compgen.training": ["compgen.seq2seq.training"],
    "compgen.vocabulary": ["compgen.seq2seq.vocabulary"],
    "pipeline.errors": ["core.errors"],
    "pipeline.files": ["core.files"],
    "pipeline.params": ["project.params"],
    "pipeline.params.circuits": ["circuits.study.params"],
    "pipeline.resume": ["core.resume"],
    "report.compgen.tables": ["report.compgen.summaries"],
}
"""Under `innerworks`: an old module, and the modules that hold its names."""

MOVED_NAMES = {
    "innerworks.compgen": {
        "judge_claims": "analysis.compgen.verdicts",
        "summarise": "analysis.compgen.summary",
    }
}
"""Names that a package offers although they live outside it, and their modules."""

RENAMED = {
    "ModelSource": "PinnedModel",
    "Subject": "Network",
    "TrainingModeSubject": "TrainingModeNetwork",
    "concepts": "concepts_of",
    "subject": "network",
}
"""Old names of those modules' classes, functions and functions' arguments."""


def _with_old_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function itself, unless one of its arguments was renamed."""
    if set(RENAMED.values()).isdisjoint(inspect.signature(function).parameters):
        return function

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        return function(*arguments, **{RENAMED.get(name, name): value for name, value in options.items()})

    return call


class _Redirect(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        return (
            ModuleSpec(fullname, self, is_package=True) if package == __package__ and name in MOVED else None
        )

    def exec_module(self, module: ModuleType) -> None:
        names = {
            name: _with_old_arguments(value) if inspect.isfunction(value) else value
            for home in MOVED[module.__name__.partition(".")[2]]
            for name, value in vars(import_module(f"{__package__}.{home}")).items()
            if not name.startswith("__")
        }
        vars(module).update(names, **{old: names[new] for old, new in RENAMED.items() if new in names})


def install() -> None:
    """Let Python find the old paths. It asks this finder last, so a real module always wins."""
    sys.meta_path.append(_Redirect())


def with_moved_names(
    package: str, look_up: Callable[[str], Any], _: object, names: list[str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`, with its `MOVED_NAMES` added."""
    homes = MOVED_NAMES[package]

    def get(name: str) -> Any:
        return (
            getattr(import_module(f"{__package__}.{homes[name]}"), name) if name in homes else look_up(name)
        )

    every = sorted([*names, *homes])
    return get, every.copy, every
