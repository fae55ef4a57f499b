"""Compiled loops. numba's cache misses edits to a helper in another file: delete __pycache__ after those."""
