"""What training, masks and scoring say to the user.

The words are kept apart from that code, on which stages depend, so that rewording one retrains nothing.
"""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from innerworks.core.errors import InputError

logger = logging.getLogger(__name__)

# Labels of progress bars.
TRAINING = "Training"
MASK = "Mask"
MASKS = "Masks"
SWEEP = "Sweep"
SCORING = "Scoring and scrubbing"
GENERATING = "Generating sentences"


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


def no_sentences() -> InputError:
    """For training on nothing."""
    return InputError("There are no sentences to learn from.")


def empty_sentence(number: int) -> InputError:
    """For a source without words, to which nothing could attend."""
    return InputError(f"The sentence at index {number} has no words.")


def too_large(layers: int, width: int, feed_forward: int, tokens: int, needed: int, room: int) -> InputError:
    """For a model, or a batch of so many tokens, that the device cannot hold."""
    batches = f", with batches of {tokens:,} tokens," if tokens else ""
    return InputError(
        f"A model with layers {layers}, width {width} and feed_forward {feed_forward}{batches} needs "
        f"at least {needed / 2**30:,.1f} GiB, and there are {room / 2**30:,.1f} GiB for this process. "
        f"Lower one of these{' or batch_size' if tokens else ''}."
    )


def unknown_embedding_init(name: str) -> InputError:
    """For a misspelt initialisation, which would otherwise be taken for `normal`."""
    return InputError(f"Unknown embedding_init {name!r}. Write normal or xavier.")


def cannot_compile(error: Exception) -> InputError:
    """For a compiler that is missing or fails."""
    cause = str(error).strip().partition("\n")[0]
    return InputError(
        f"The step could not be compiled ({cause}). Compiling needs a C++ compiler, and on a GPU Triton. "
        "Set run.compile, or the argument compile, to false."
    )


def mask_of_another_model() -> InputError:
    """For gates that do not match a model's matrices."""
    return InputError("This mask was made for a model of another architecture.")


def gates_do_not_fit(name: str, gates: Sequence[int], weight: Sequence[int] | None) -> InputError:
    """For gates whose weight the model lacks, or has in another shape."""
    found = "no such weight" if weight is None else f"a weight of shape {list(weight)} there"
    return InputError(f"The mask has gates of shape {list(gates)} for {name!r}, but the model has {found}.")


def erasers_do_not_match(erasers: int, sites: int) -> InputError:
    """For erasers that were fitted at other sites."""
    return InputError(f"There are {erasers} erasers for {sites} sites. Give one for each site.")


def no_activations(site: str, output: object) -> InputError:
    """For a site whose output cannot be erased."""
    return InputError(
        f"The output of {site!r}, a {type(output).__name__}, holds no floating-point tensor to erase. "
        "Name a module that returns one, alone or in a tuple, list or dict."
    )


def no_such_axis(site: str, axis: int, shape: Sequence[int]) -> InputError:
    """For an axis of features that a site's output lacks."""
    return InputError(f"The output of {site!r} has the shape {list(shape)}, and so no axis {axis}.")


def labels_do_not_match(rows: int, words: int) -> InputError:
    """For a label matrix of other sentences."""
    return InputError(
        f"The labels have {rows:,} rows, but the sentences have {words:,} words. Give a row a word."
    )


def warn_unknown_words(words: Sequence[str]) -> None:
    """Say which words the model cannot read."""
    more = f" and {len(words) - 10:,} more" if len(words) > 10 else ""
    logger.warning(
        "The model never saw %s%s in training, and reads every such word as <unk>. Words are separated by "
        "white space, a full stop is a word, and case counts.",
        ", ".join(map(repr, words[:10])),
        more,
    )


def stale(folder: Path, changed: Iterable[str], step: str) -> InputError:
    """For a folder that was made from other params or inputs than today's."""
    return InputError(
        f"{folder} is stale. Changed since it was made: {', '.join(changed)}. "
        f"Run {step} and the steps after it again, or use another folder."
    )


def unfinished(folder: Path, step: str) -> InputError:
    """For a folder whose step was interrupted, and which may so mix the files of two runs."""
    return InputError(f"{folder} is unfinished. Run {step} again.")


def no_concepts(pattern: str, patterns: Iterable[str]) -> InputError:
    """For a pattern that is not the grammar's."""
    return InputError(f"Only {', '.join(patterns)} have concepts to scrub, not {pattern!r}.")


def unknown_kind(kind: str, kinds: Iterable[str]) -> InputError:
    """For a kind of concept that is not declared."""
    return InputError(f"Unknown kind of concept {kind!r}. The kinds are: {', '.join(kinds)}.")


def warn_empty_concepts(pattern: str, concepts: Iterable[str], *, left_out: bool) -> None:
    """Say which concepts no scrubbing sentence has a label of."""
    logger.warning(
        "No scrubbing sentence of %s has a label of %s, so there is nothing to erase. %s "
        "More scrubbing sentences may have one.",
        pattern,
        ", ".join(concepts),
        "They are left out." if left_out else "Set compgen.scrub.concepts to leave such concepts out.",
    )


def unknown_concept(concept: str, kinds: Iterable[str], variants: Iterable[str]) -> InputError:
    """For a concept's name that is misspelt."""
    return InputError(
        f"Unknown concept {concept!r}. Write {' or '.join(kinds)}, a dot and one of {', '.join(variants)}"
    )


def unknown_scheme(scheme: str, schemes: Iterable[str]) -> InputError:
    """For a label scheme's name that is misspelt."""
    return InputError(f"Unknown label scheme {scheme!r}. Write {' or '.join(schemes)}.")


def no_labels() -> InputError:
    """For a sentence outside the scrubbing splits."""
    return InputError("This sentence has no labels: only a corpus's scrubbing splits carry them.")


def log_not_swept(pattern: str, patterns: Iterable[str]) -> None:
    """Say why a pattern has no sweep."""
    logger.warning(
        "compgen.sweep.patterns names %r, which is not swept: for this task the corpus has %s.",
        pattern,
        ", ".join(patterns) or "no patterns",
    )


def log_scrubbing_skipped() -> None:
    """Say why a run has no erasures."""
    logger.info("The corpus has no labelled sentences, so concept scrubbing is skipped.")


def log_concepts_left_out(pattern: str, concepts: Iterable[str], scheme: str) -> None:
    """Say which concepts of a user's parses are empty in the chosen label scheme."""
    logger.info("Left out for %s, with no label in the scheme %s: %s.", pattern, scheme, ", ".join(concepts))
