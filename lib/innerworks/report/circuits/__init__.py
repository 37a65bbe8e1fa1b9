"""Figures and tables of the circuits study."""
