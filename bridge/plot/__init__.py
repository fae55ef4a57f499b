"""Figures. Each takes ``ax=`` and returns it."""

from bridge.plot.curves import (
    convergence,
    discount_sensitivity,
    frontier,
    gaps,
    grid_error,
    horizon_error,
    learning_curves,
    regret_along,
    values,
)
from bridge.plot.maps import policy_map, value_map
from bridge.plot.plants import contours, paths, phase_portrait, regret_map, trajectory

__all__ = [
    "contours",
    "convergence",
    "discount_sensitivity",
    "frontier",
    "gaps",
    "grid_error",
    "horizon_error",
    "learning_curves",
    "paths",
    "phase_portrait",
    "policy_map",
    "regret_along",
    "regret_map",
    "trajectory",
    "value_map",
    "values",
]
