"""The native backend: its own arithmetic on the one copy of the weights that Hugging Face loaded.

Start with `backend`, which joins the parts, then `edge_products` and `rewiring`.
Shapes: B pairs, N packed tokens, H heads of size h, width d.
"""
