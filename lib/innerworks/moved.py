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
    "circuits.controls": ["circuits.baselines"],
    "circuits.engine.architecture": [
        "circuits.engine.families",
        "circuits.engine.model",
        "circuits.engine.weights",
    ],
    "circuits.graph": ["circuits.engine.graph"],
    "circuits.measurements": ["circuits.study.measurements"],
    "circuits.pairs": ["circuits.engine.pairs"],
    "circuits.scores": ["circuits.engine.scores"],
    "circuits.source": ["circuits.engine.pinning"],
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
    "compgen.tables": ["compgen.study.summary"],
    "compgen.training": ["compgen.seq2seq.training"],
    "compgen.vocabulary": ["compgen.seq2seq.vocabulary"],
    "report.compgen.tables": ["report.compgen.summaries"],
}
"""Under `innerworks`: an old module, and the modules that hold its names."""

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
        return ModuleSpec(fullname, self) if package == __package__ and name in MOVED else None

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
