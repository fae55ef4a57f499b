"""Learning from samples, and policy gradients."""
