"""Estimating the discretisation error from the coarser levels."""

import math

import numpy as np

from bridge.continuous.grid.field import Field
from bridge.continuous.model import Model
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Floats

SPOILED = 0.4  # the weight of leaving the box, above which a value is not to be trusted
NOISY_EXIT, LATE_EXIT = 0.05, 0.02  # the chance and the discount at which leaving has that weight
LEAST_ORDER = 0.5


def exit_weighting(plant: ControlProblem, discount: float) -> tuple[float, float]:
    """The weight of leaving the box, and the discount of that weight.

    Interpolation spreads a sure path evenly, so it is taken to leave where about half of it does. With real noise, a
    small chance counts.
    """
    if plant.noise is not None and plant.noise.any():
        return SPOILED / NOISY_EXIT, discount
    return 1.0, discount ** math.log(SPOILED, LATE_EXIT)


def estimate_error(fields: list[Field], ratios: list[float], exits: Floats, most_order: float) -> tuple[Floats, float]:
    """Each node's error by Richardson's rule, and the order that was seen. ``ratios`` are of successive spacings.

    Where two levels happen to cross, their gap says nothing. So it is averaged with its neighbours'.
    """
    from scipy.ndimage import uniform_filter

    fine, grid = fields[-1], fields[-1].grid
    if len(fields) < 2:
        return np.full(grid.size, np.inf), math.nan
    trusted, order = fine.alive & (exits <= SPOILED), math.nan
    coarse = fields[-2].on(grid)
    gap = abs(fine.value - coarse) * fine.alive
    if len(fields) > 2 and gap[trusted].any():
        order = math.log(abs(coarse - fields[-3].on(grid))[trusted].mean() / gap[trusted].mean() or 1, ratios[-1])
        # A useless coarsest level looks like fast convergence. An order is believed up to the digits that levels share.
        most_order = min(most_order, math.log10(max(abs(fine.value[trusted]).mean() / gap[trusted].mean(), 10)))
    used = min(max(order, LEAST_ORDER), most_order) if order == order else 1.0
    modes = ["wrap" if wraps else "nearest" for wraps in grid.wraps]
    nearby, share = (
        uniform_filter(part.reshape(grid.shape), 5, mode=modes).ravel() for part in (gap * trusted, 1.0 * trusted)
    )
    return np.maximum(gap, nearby / np.maximum(share, 1e-9) * (share > 1e-9)) / (ratios[-1] ** used - 1), order


def error_at_goal(model: Model, field: Field, points: Floats) -> float:
    """Jumps between nodes place a goal's edge only to within a cell, and every level may misplace it alike."""
    from scipy.ndimage import maximum_filter

    grid = field.grid
    inside = np.isin(np.arange(grid.size), grid.nearest(points))
    beside = np.flatnonzero(maximum_filter(inside.reshape(grid.shape), 3).ravel() & ~inside & field.alive)
    return float(abs(field.value[beside] - model.terminal(grid.columns(beside))).mean()) / 2 if len(beside) else 0.0
