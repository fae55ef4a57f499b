"""Compiled linear algebra. A 4-state problem would otherwise spend all its time in the overhead of NumPy calls."""
