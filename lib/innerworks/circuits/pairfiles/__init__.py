"""Minimal pairs from CSV, TSV, JSON and xlsx files, as people really save them."""

from innerworks.circuits.pairfiles.reader import read_pairs, usable_pairs

__all__ = ["read_pairs", "usable_pairs"]
