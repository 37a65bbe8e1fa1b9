"""The edge engine: attribution and patching on the one copy of the weights that Hugging Face loaded.

Start with `block`, which says how a layer is wired, then `attribution` and `rewiring`.
Shapes: B pairs, N packed tokens, H heads of size h, width d.
"""
