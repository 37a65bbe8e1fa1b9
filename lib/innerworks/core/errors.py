"""What the user is told: the errors and warnings that are theirs to act on, and the package's messages."""

import logging
import warnings


class InputError(ValueError):
    """A file, model or setting cannot be used. The message names the cause and, if known, the remedy."""


class InputWarning(UserWarning):
    """The work goes on, but may not measure what the user means."""


def show_messages() -> None:
    """Print logs and warnings as plain lines. Stages and commands call this; the library never does."""
    logger = logging.getLogger("innerworks")
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler())
    warnings.showwarning = lambda message, *_, **__: logger.warning("warning: %s", message)
    logger.setLevel(logging.INFO)
    logger.propagate = False


class UnusablePair(InputError):
    """A fault of one pair, which need not be the others'. `reason` names its kind, for counting."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
