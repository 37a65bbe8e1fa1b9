"""The one kind of error that is the user's to fix, and so is shown without a traceback."""


class InputError(ValueError):
    """A file, model or setting cannot be used. The message names the cause and, if known, the remedy."""
