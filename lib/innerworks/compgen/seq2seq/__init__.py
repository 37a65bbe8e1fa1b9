"""The Transformer and its training. An edit here retrains every model."""
