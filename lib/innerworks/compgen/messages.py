"""What training, masks and scoring say to the user.

The words are kept apart from that code, on which stages depend, so that rewording one retrains nothing.
"""

import logging
from collections.abc import Iterable

from innerworks.pipeline.errors import InputError

logger = logging.getLogger(__name__)

# Labels of progress bars.
TRAINING = "Training"
MASK = "Mask"
SCORING_BASE_MODELS = "Scoring base models"
SCORING_SUBNETWORKS = "Scoring subnetworks"
SCRUBBING = "Scrubbing"


def no_split(split: str, splits: Iterable[str]) -> InputError:
    """For a split that the corpus lacks."""
    return InputError(f"The corpus has no split {split!r}. It has: {', '.join(splits)}.")


def no_targets(task: str, tasks: Iterable[str]) -> InputError:
    """For a task that the corpus lacks."""
    return InputError(f"The corpus has no {task} targets. Set compgen.tasks to [{', '.join(tasks)}].")


def no_wrong_targets() -> InputError:
    """For sentences without a held-out phrase to misread."""
    return InputError("These sentences have no wrong-rule targets: only those of a generated pattern do.")


def diverged(label: str, step: int, rate: float) -> InputError:
    """For a loss or a weight that is no longer finite."""
    return InputError(
        f"{label}: the loss diverged (it is not finite) by step {step}. "
        f"Lower the learning rate from {rate:g}."
    )


def no_concepts(pattern: str, patterns: Iterable[str]) -> InputError:
    """For a pattern that is not the grammar's."""
    return InputError(f"Only {' and '.join(patterns)} have concepts to scrub, not {pattern!r}.")


def unknown_concept(concept: str, kinds: Iterable[str], variants: Iterable[str]) -> InputError:
    """For a concept's name that is misspelt."""
    return InputError(
        f"Unknown concept {concept!r}. Write {' or '.join(kinds)}, a dot and one of {', '.join(variants)}"
    )


def no_labels() -> InputError:
    """For a sentence outside the scrubbing splits."""
    return InputError("This sentence has no labels: only a generated corpus's scrubbing splits carry them.")


def log_scrubbing_skipped() -> None:
    """Say why a run has no erasures."""
    logger.info("The corpus has no trees, so concept scrubbing is skipped.")
