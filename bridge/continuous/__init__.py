"""Plants with continuous states, and their controllers."""
