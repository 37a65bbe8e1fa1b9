"""What is done to a trained model: decoding, scoring and concept scrubbing."""
