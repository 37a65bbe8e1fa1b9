"""The study's Transformer: its training, its decoding, and its masks and scrubbing."""
