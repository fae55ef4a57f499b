"""Goals on a grid.

Interpolation would never land a path on one that is thinner than a cell, and the value would converge only as the
root of the spacing. So a path counts as arriving once it is about a cell away, and pays for the rest of the way at its
present speed.
"""

import numpy as np

from bridge.continuous.grid.grid import Grid
from bridge.continuous.model import Model
from bridge.core.arrays import Flags, Floats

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


class Goal:
    """Where a goal lies on one level, given some of its points and the ``spacing`` at which they were found.

    It is thick if it reaches a cell along every axis from one of them.
    """

    def __init__(self, model: Model, grid: Grid, points: Floats, spacing: Floats) -> None:
        from scipy.spatial import KDTree

        self.model, self.grid, chosen = model, grid, points[:, :: points.shape[1] // 5000 + 1]
        nudges = np.vstack([np.diag(grid.spacing), -np.diag(grid.spacing)]) * (1 - 1e-9)
        is_thick = np.all([model.in_goal(grid.wrapped(chosen + nudge[:, None])) for nudge in nudges], axis=0).any()
        self._tree = None if is_thick or not points.size else KDTree(grid.in_cells(points).T)
        reach = 2 * spacing + (0 if self._tree is None else REACH * grid.spacing)
        lower, upper = points.min(axis=1, initial=np.inf) - reach, points.max(axis=1, initial=-np.inf) + reach
        self._lower = np.where(grid.wraps | (lower <= grid.lower) | (lower == np.inf), -np.inf, lower)[:, None]
        self._upper = np.where(grid.wraps | (upper >= grid.upper) | (upper == -np.inf), np.inf, upper)[:, None]

    def may_meet(self, least: Floats, most: Floats) -> Flags:
        """For boxes, given by columns of their corners."""
        return np.logical_and.reduce((self._lower <= most) & (least <= self._upper))

    def holds(self, x: Floats) -> Flags:
        return self.model.in_goal(x) if self._tree is None else self.model.in_goal(x) | (self._distance(x) < np.inf)

    def cells_left(self, x: Floats) -> Floats | float:
        """From points that it `holds` to the goal itself."""
        return 0.0 if self._tree is None else np.where(self.model.in_goal(x), 0, self._distance(x).clip(max=2))

    def _distance(self, x: Floats) -> Floats:
        distance, near = np.full(x.shape[1], np.inf), self.may_meet(x, x)
        if self._tree is not None and near.any():
            distance[near] = self._tree.query(self.grid.in_cells(x[:, near]).T, distance_upper_bound=REACH)[0]
        return distance
