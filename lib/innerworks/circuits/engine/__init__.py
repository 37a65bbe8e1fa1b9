"""The edge engine: attribution and patching on the one copy of the weights that Hugging Face loaded."""
