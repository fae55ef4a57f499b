"""The Bellman operator on quadratic forms: linear-quadratic control."""
