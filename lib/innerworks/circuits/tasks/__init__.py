"""The built-in tasks, and how a task's pairs are drawn, halved and stored."""
