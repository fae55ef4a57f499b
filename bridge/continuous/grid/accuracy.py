"""Estimating the discretisation error from the coarser levels."""

import math

import numpy as np

from bridge.continuous.grid.field import Field
from bridge.core.arrays import Floats

SPOILED = 0.02  # the chance of leaving the box above which a value is not to be trusted
LEAST_ORDER = 0.5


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
    used = min(max(order, LEAST_ORDER), most_order) if order == order else 1.0
    modes = ["wrap" if wraps else "nearest" for wraps in grid.wraps]
    nearby, share = (
        uniform_filter(part.reshape(grid.shape), 5, mode=modes).ravel() for part in (gap * trusted, 1.0 * trusted)
    )
    return np.maximum(gap, nearby / np.maximum(share, 1e-9) * (share > 1e-9)) / (ratios[-1] ** used - 1), order
