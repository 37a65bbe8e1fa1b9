from .analysis.decoding import exact_match, translate
from .analysis.matching import same_meaning
from .analysis.scrubbing import Network, Words, fit_scrubber, probe, random_scrubber, scrubbed_matches
from .concepts import concepts_of, label_matrix, label_names
from .corpus import Corpus, Example, pairs
from .data.foreign import read_corpus
from .data.generate import generate_corpus
from .masks import apply_mask, load_mask, save_mask, subnetwork, train_mask
from .modules.masks import fit_mask
from .modules.scrubbing import Sites, erasing
from .seq2seq.batches import Sentences
from .seq2seq.model import Architecture, Transformer
from .seq2seq.optimise import Schedule
from .seq2seq.training import new_model, train
from .study.base_model import train_base_model
from .study.layout import Cell
from .study.preparation import prepare_corpus
from .study.scoring import score_and_scrub
from .study.subnetworks import find_subnetworks
from .study.sweep import sweep_budget

__all__ = [
    "Architecture",
    "Cell",
    "Corpus",
    "Example",
    "Network",
    "Schedule",
    "Sentences",
    "Sites",
    "Transformer",
    "Words",
    "apply_mask",
    "concepts_of",
    "erasing",
    "exact_match",
    "find_subnetworks",
    "fit_mask",
    "fit_scrubber",
    "generate_corpus",
    "label_matrix",
    "label_names",
    "load_mask",
    "new_model",
    "pairs",
    "prepare_corpus",
    "probe",
    "random_scrubber",
    "read_corpus",
    "same_meaning",
    "save_mask",
    "score_and_scrub",
    "scrubbed_matches",
    "subnetwork",
    "sweep_budget",
    "train",
    "train_base_model",
    "train_mask",
    "translate",
]
