"""Two studies of what happens inside Transformers: `circuits` and `compgen`. `probing` suits any model."""

from innerworks import moved

moved.install()
