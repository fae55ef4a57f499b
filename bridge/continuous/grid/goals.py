"""Goals that are too thin for a grid to see.

Interpolation would never land a path on such a goal, and the value would converge only as the root of the spacing. So
a path counts as arriving once it is about a cell away, and pays for the rest of the way at its present speed.
"""

import numpy as np

from bridge.continuous.grid.grid import Grid
from bridge.continuous.model import Model
from bridge.core.arrays import Floats

REACH = 1.25  # cells
MOST_PROBES = 2_000_000


def goal_points(model: Model, grid: Grid) -> Floats:
    """Columns in the goal: its nodes or, if it has none, those of a finer grid."""
    while True:
        parts = np.array_split(np.arange(grid.size), grid.size // 100_000 + 1)
        found = np.hstack([x[:, model.in_goal(x)] for x in map(grid.columns, parts)])
        if found.size or grid.size * 2**model.n > MOST_PROBES:
            return found
        grid = Grid(grid.lower, grid.upper, 2 * np.array(grid.shape) - ~grid.wraps, grid.periodic)


class Halo:
    """The surroundings of a thin goal's points."""

    def __init__(self, grid: Grid, points: Floats) -> None:
        from scipy.spatial import KDTree

        self.grid, cells = grid, grid.in_cells(points)
        self._tree, reach = KDTree(cells.T), REACH * grid.spacing
        self._lower, self._upper = (points.min(axis=1) - reach)[:, None], (points.max(axis=1) + reach)[:, None]

    @classmethod
    def around(cls, model: Model, grid: Grid, points: Floats) -> "Halo | None":
        """None if the goal is thick: if it reaches a cell along every axis from one of its points."""
        chosen = points[:, :: points.shape[1] // 5000 + 1]
        nudges = np.vstack([np.diag(grid.spacing), -np.diag(grid.spacing)]) * (1 - 1e-9)
        inner = np.all([model.in_goal(grid.wrapped(chosen + nudge[:, None])) for nudge in nudges], axis=0)
        return None if inner.any() or not points.size else cls(grid, points)

    def distance(self, x: Floats) -> Floats:
        """In cells. It is infinite beyond the halo."""
        distance, near = np.full(x.shape[1], np.inf), ((self._lower <= x) & (x <= self._upper)).all(axis=0)
        if near.any():
            distance[near] = self._tree.query(self.grid.in_cells(x[:, near]).T, distance_upper_bound=REACH)[0]
        return distance
