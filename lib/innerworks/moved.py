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
        "circuits.backends.native.backend",
        "circuits.backends.native.weights",
    ],
    "circuits.engine.attribution": ["circuits.methods.attribution"],
    "circuits.engine.families": ["circuits.backends.native.families"],
    "circuits.engine.graph": ["circuits.graph"],
    "circuits.engine.learning": ["circuits.methods.learning"],
    "circuits.engine.loading": ["circuits.models.loading"],
    "circuits.engine.metrics": ["circuits.metrics"],
    "circuits.engine.model": ["circuits.backends.base"],
    "circuits.engine.pairs": ["circuits.pairs"],
    "circuits.engine.patching": ["circuits.methods.patching"],
    "circuits.engine.pinning": ["circuits.models.pinning"],
    "circuits.engine.positions": ["circuits.methods.positions"],
    "circuits.engine.preview": ["circuits.methods.preview"],
    "circuits.engine.scorers": ["circuits.methods.attribution"],
    "circuits.engine.scores": ["circuits.scores"],
    "circuits.exploring": ["circuits.methods.exploring"],
    "circuits.sizes": ["circuits.methods.sizes"],
    "circuits.measurements": ["circuits.study.measuring"],
    "circuits.source": ["circuits.models.pinning"],
    "compgen.accuracy": ["compgen.study.accuracy"],
    "compgen.analysis": [],
    "compgen.analysis.accuracy": ["compgen.study.accuracy"],
    "compgen.analysis.causal": ["compgen.study.causal"],
    "compgen.analysis.decoding": ["compgen.seq2seq.decoding"],
    "compgen.analysis.erasure": ["probing.erasers"],
    "compgen.analysis.matching": ["compgen.data.logical_form"],
    "compgen.analysis.scrubbing": ["probing.scrubbing", "compgen.seq2seq.scrubbing"],
    "compgen.batches": ["compgen.seq2seq.batches"],
    "compgen.causal": ["compgen.study.causal"],
    "compgen.concepts": ["compgen.data.concepts"],
    "compgen.corpus": ["compgen.data.corpus"],
    "compgen.data.analysis": ["compgen.data.clauses"],
    "compgen.data.foreign": ["compgen.data.own_corpus"],
    "compgen.data.labels": ["compgen.data.concepts", "compgen.data.marking"],
    "compgen.design": ["compgen.data.corpus", "compgen.study.layout"],
    "compgen.erasure": ["probing.erasers"],
    "compgen.evaluation": ["compgen.seq2seq.decoding"],
    "compgen.masks": ["probing.masks", "compgen.seq2seq.masks"],
    "compgen.matching": ["compgen.data.logical_form"],
    "compgen.model": ["compgen.seq2seq.model"],
    "compgen.modules": [],
    "compgen.modules.masks": ["probing.masks"],
    "compgen.modules.scrubbing": ["probing.scrubbing"],
    "compgen.noise": ["probing.noise"],
    "compgen.optimise": ["probing.optimise", "compgen.seq2seq.training"],
    "compgen.patterns": ["compgen.data.patterns"],
    "compgen.scrubbing": ["probing.scrubbing", "compgen.seq2seq.scrubbing"],
    "compgen.seq2seq.noise": ["probing.noise"],
    "compgen.seq2seq.optimise": ["probing.optimise", "compgen.seq2seq.training"],
    "compgen.seq2seq.vocabulary": ["compgen.seq2seq.model"],
    "compgen.tables": ["analysis.compgen.summary"],
    "compgen.training": ["compgen.seq2seq.training"],
    "compgen.vocabulary": ["compgen.seq2seq.model"],
    "pipeline.errors": ["core.errors"],
    "pipeline.files": ["core.files"],
    "pipeline.params": ["project.params"],
    "pipeline.params.circuits": ["circuits.study.params"],
    "pipeline.params.compgen": ["compgen.study.params"],
    "pipeline.resume": ["core.resume"],
    "report.compgen.tables": ["report.compgen.summaries"],
}
"""Under `innerworks`: an old module, and the modules that hold its names."""

MOVED_NAMES = {
    "innerworks.compgen": {
        "judge_claims": "analysis.compgen.verdicts",
        "summarise": "analysis.compgen.summary",
        **dict.fromkeys(
            ("Schedule", "Sites", "apply_mask", "erasing", "fit_mask", "load_mask", "save_mask"), "probing"
        ),
    }
}
"""Names that a package offers although they live outside it, and their modules."""

RENAMED = {
    "Analysis": "CausalAnalysis",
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
    """Let Python find the old paths."""
    # First in line: after an upgrade, an old folder with only bytecode in it would pass for a package.
    sys.meta_path.insert(0, _Redirect())
    import_module(f"{__package__}.pipeline.errors")  # programs name its classes without importing it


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
