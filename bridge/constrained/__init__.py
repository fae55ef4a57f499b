"""Budgets: optimising one expected total while others stay within limits."""
