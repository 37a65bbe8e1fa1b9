"""What the user is told: the one kind of error that is theirs to fix, and the package's messages."""

import logging


class InputError(ValueError):
    """A file, model or setting cannot be used. The message names the cause and, if known, the remedy."""


def show_messages() -> None:
    """Print what the package logs as plain lines. Stages and commands call this; the library never does."""
    logger = logging.getLogger("innerworks")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
