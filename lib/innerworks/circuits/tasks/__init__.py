"""The ten tasks, and how their pairs are drawn, split and stored."""
