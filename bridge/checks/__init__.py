"""Cross-checks: independent routes to one answer, set against each other."""
