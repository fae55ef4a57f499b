"""A discounted MDP that is spread over MPI ranks."""
