"""Locally optimal paths of a plant."""
