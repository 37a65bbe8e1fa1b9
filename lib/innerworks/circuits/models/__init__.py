"""Load a language model, check that a backend reproduces it, and pin its weights."""
