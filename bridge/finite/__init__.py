"""The Bellman operator on tables: finite Markov decision processes."""
