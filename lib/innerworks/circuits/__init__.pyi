from .engine.attribution import attribute
from .engine.loading import load_model
from .engine.model import Model
from .engine.pairs import Pair
from .engine.patching import Faithfulness, cross_faithfulness, faithfulness
from .engine.preview import preview
from .engine.scores import Circuit, Scores, iou
from .interchange import read_eap_graph, write_eap_graph
from .pairfiles import read_pairs, usable_pairs
from .tasks.chat import in_chat

__all__ = [
    "Circuit",
    "Faithfulness",
    "Model",
    "Pair",
    "Scores",
    "attribute",
    "cross_faithfulness",
    "faithfulness",
    "in_chat",
    "iou",
    "load_model",
    "preview",
    "read_eap_graph",
    "read_pairs",
    "usable_pairs",
    "write_eap_graph",
]
