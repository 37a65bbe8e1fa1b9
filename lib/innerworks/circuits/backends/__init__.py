"""The ways to run a model edge by edge. `base` says what each of them supplies."""
