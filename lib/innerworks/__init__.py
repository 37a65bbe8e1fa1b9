"""Two studies of what happens inside Transformers: `circuits` and `compgen`."""

from innerworks import moved

moved.install()
