"""The kernel of an adversary who may move probability."""

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.jit import kernel


@kernel
def worst_expectations(
    start: int,
    stop: int,
    starts: Indices,
    stops: Indices,
    columns: Indices,
    data: Floats,
    radius: Floats,
    value: Floats,
    floor: float,
    expected: Floats,
) -> None:
    """Move half of each pair's radius from its best successors to its worst, or to ``floor`` if that is lower."""
    for pair in range(start, stop):
        first, last = np.int64(starts[pair]), np.int64(stops[pair])
        worst, left, level = floor, radius[pair] / 2, np.inf
        for k in range(first, last):
            worst = min(worst, value[columns[k]])
        # Take whole levels of value from the top, until the one that is taken only in part.
        part = 0.0
        while left > 0 and level > worst:
            above, level, mass = level, worst, 0.0
            for k in range(first, last):
                if level <= value[columns[k]] < above:
                    mass = data[k] + (mass if value[columns[k]] == level else 0.0)
                    level = value[columns[k]]
            part = max(mass - left, 0.0)
            left -= mass
        total = part * (level - worst) if part else 0.0
        for k in range(first, last):
            total += data[k] * (value[columns[k]] if value[columns[k]] < level else worst)
        expected[pair] = total
