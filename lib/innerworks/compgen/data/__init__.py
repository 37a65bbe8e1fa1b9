"""The corpus: a grammar that generates it, and readers for one on disk."""
