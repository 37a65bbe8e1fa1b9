"""Figures and tables of the compositional generalisation study."""
