"""Find a language model's circuits with EAP-IG, and measure how they overlap.

Names are imported on first use, so that a stage depends only on the modules that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from innerworks.circuits.engine.architecture import Model
    from innerworks.circuits.engine.attribution import attribute
    from innerworks.circuits.engine.loading import load_model
    from innerworks.circuits.engine.patching import Faithfulness, cross_faithfulness, faithfulness
    from innerworks.circuits.interchange import read_eap_graph, write_eap_graph
    from innerworks.circuits.pairfiles import read_pairs
    from innerworks.circuits.pairs import Pair
    from innerworks.circuits.scores import Circuit, Scores, iou

__all__ = [
    "Circuit",
    "Faithfulness",
    "Model",
    "Pair",
    "Scores",
    "attribute",
    "cross_faithfulness",
    "faithfulness",
    "iou",
    "load_model",
    "read_eap_graph",
    "read_pairs",
    "write_eap_graph",
]

_HOMES = {
    "engine.architecture": ("Model",),
    "engine.attribution": ("attribute",),
    "engine.loading": ("load_model",),
    "engine.patching": ("Faithfulness", "cross_faithfulness", "faithfulness"),
    "interchange": ("read_eap_graph", "write_eap_graph"),
    "pairfiles": ("read_pairs",),
    "pairs": ("Pair",),
    "scores": ("Circuit", "Scores", "iou"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
