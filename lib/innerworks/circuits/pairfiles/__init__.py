"""Minimal pairs from CSV, TSV, JSON Lines and xlsx files, as people really save them."""

from innerworks.circuits.pairfiles.reader import read_pairs

__all__ = ["read_pairs"]
