"""The tables and verdicts of the compositional generalisation study."""
