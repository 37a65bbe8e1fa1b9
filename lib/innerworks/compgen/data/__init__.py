"""The sentences: generating a corpus or reading the user's, and the labels of concepts. None needs torch."""
