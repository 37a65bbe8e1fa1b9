"""Work on a project as a whole: create it, size it, and keep and compare its runs."""
