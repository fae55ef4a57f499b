"""The front door: `solve` and `evaluate`, and the table of which method serves which problem."""
