"""Masks and concept scrubbing on any `torch.nn.Module`, with the code that the study uses on its own."""
