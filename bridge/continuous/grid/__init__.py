"""The Hamilton-Jacobi-Bellman equation on a grid."""
