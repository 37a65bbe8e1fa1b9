"""Two studies of what happens inside Transformers: `circuits` and `compgen`."""
