"""The matrices, tests and verdicts of the circuits study."""
