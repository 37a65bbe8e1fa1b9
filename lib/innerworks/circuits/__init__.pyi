from .engine.attribution import attribute
from .engine.learning import learn
from .engine.loading import load_model
from .engine.model import Model
from .engine.pairs import Pair
from .engine.patching import Faithfulness, cross_faithfulness, faithfulness
from .engine.positions import attention, by_position
from .engine.preview import preview
from .engine.scores import Circuit, Scores, iou
from .exploring import Exploration, explore
from .interchange import read_eap_graph, write_eap_graph
from .pairfiles import read_pairs, usable_pairs
from .sizes import size_curve, smallest
from .tasks.chat import in_chat

__all__ = [
    "Circuit",
    "Exploration",
    "Faithfulness",
    "Model",
    "Pair",
    "Scores",
    "attention",
    "attribute",
    "by_position",
    "cross_faithfulness",
    "explore",
    "faithfulness",
    "in_chat",
    "iou",
    "learn",
    "load_model",
    "preview",
    "read_eap_graph",
    "read_pairs",
    "size_curve",
    "smallest",
    "usable_pairs",
    "write_eap_graph",
]
