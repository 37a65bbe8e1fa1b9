import innerworks.probing

from .data.concepts import concepts_of, label_matrix, label_names
from .data.corpus import Corpus, Example, pairs
from .data.generate import generate_corpus
from .data.logical_form import same_meaning
from .data.own_corpus import read_corpus
from .seq2seq.batches import Sentences
from .seq2seq.decoding import exact_match, translate
from .seq2seq.masks import subnetwork, train_mask
from .seq2seq.model import Architecture, Transformer
from .seq2seq.scrubbing import Network, Words, fit_scrubber, probe, random_scrubber, scrubbed_matches
from .seq2seq.training import new_model, train
from .study.base_model import train_base_model
from .study.curves import follow_curves
from .study.layout import Cell
from .study.preparation import prepare_corpus
from .study.scoring import score_and_scrub
from .study.subnetworks import find_subnetworks
from .study.sweep import sweep_budget
from .study.twins import build_twins

# For type checkers. At run time these come from `COMPGEN_NAMES` in moved.py.
Schedule = innerworks.probing.Schedule
Sites = innerworks.probing.Sites
apply_mask = innerworks.probing.apply_mask
erasing = innerworks.probing.erasing
fit_mask = innerworks.probing.fit_mask
load_mask = innerworks.probing.load_mask
save_mask = innerworks.probing.save_mask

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
    "build_twins",
    "concepts_of",
    "erasing",
    "exact_match",
    "find_subnetworks",
    "fit_mask",
    "fit_scrubber",
    "follow_curves",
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
