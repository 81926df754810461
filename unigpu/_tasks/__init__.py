"""Tasks: Python functions whose device work is tracked, run on a pool of streams."""
