"""Compiled loops. A kernel calls only helpers in its own file, since numba's cache misses edits elsewhere."""
