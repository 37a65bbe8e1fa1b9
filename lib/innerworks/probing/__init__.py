"""Subnetwork probing and concept scrubbing on any `torch.nn.Module`."""
