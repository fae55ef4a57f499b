"""Goals on a grid.

Interpolation would never land a path on one that is thinner than a cell, and the value would converge only as the
root of the spacing. So a path counts as arriving once it is about a cell away and heading there, and pays for the rest
of the way at its present speed.
"""

import numpy as np

from bridge.continuous.grid.grid import Grid
from bridge.continuous.grid.kernels import SNAP
from bridge.continuous.model import Model
from bridge.core.arrays import Flags, Floats

REACH = 1.25  # cells
HEADING = 0.6  # the cosine within which a path must point at the goal. Counting any that passes leaves dips to stall in
USUAL_PROBES, MOST_PROBES = 250_000, 2_000_000  # once some of the goal is found, and until then


def goal_points(model: Model, grid: Grid) -> Floats:
    """Columns in the goal: its nodes, and the nodes of finer grids in any part of it that lies between those."""
    from scipy.ndimage import maximum_filter

    found, probes, known = np.empty((model.n, 0)), grid, np.zeros(grid.shape, bool)
    while True:
        parts = np.array_split(np.arange(probes.size), probes.size // 100_000 + 1)
        new = np.hstack([x[:, model.in_goal(x)] for x in map(probes.columns, parts)])
        nodes = grid.nearest(new)
        found = np.hstack([found, new[:, ~known.flat[nodes]]])
        if probes.size * 2**model.n > (USUAL_PROBES if found.size else MOST_PROBES):
            return found
        known = maximum_filter(np.isin(np.arange(grid.size), grid.nearest(found)).reshape(grid.shape), 3)
        probes = Grid(grid.lower, grid.upper, 2 * np.array(probes.shape) - ~grid.wraps, grid.periodic)


class Goal:
    """Where a goal lies on one level, given some of its points and the ``spacing`` at which they were found."""

    def __init__(self, model: Model, grid: Grid, points: Floats, spacing: Floats) -> None:
        from scipy.spatial import KDTree

        self.model, self.grid = model, grid
        is_met_by_noise = model.is_noisy and model.in_goal(grid.columns(grid.nearest(points))).any()
        thin = points[:, :0] if is_met_by_noise else self._thin(points)
        self._tree = KDTree(grid.in_cells(thin).T) if thin.size else None
        reach = 2 * spacing + (0 if self._tree is None else REACH * grid.spacing)
        lower, upper = points.min(axis=1, initial=np.inf) - reach, points.max(axis=1, initial=-np.inf) + reach
        self._lower = np.where(grid.wraps | (lower <= grid.lower) | (lower == np.inf), -np.inf, lower)[:, None]
        self._upper = np.where(grid.wraps | (upper >= grid.upper) | (upper == -np.inf), np.inf, upper)[:, None]

    def _thin(self, points: Floats) -> Floats:
        """Those that are far from any point that has the goal all around it for a cell."""
        from scipy.spatial import KDTree

        grid, cells = self.grid, self.grid.in_cells(points)
        outward = (1.0 * (cells > np.array(grid.shape)[:, None] - 2) - (cells < 1)) * (grid.spacing * ~grid.wraps)[
            :, None
        ]
        centres, nudges = points + outward, np.vstack([np.diag(grid.spacing), -np.diag(grid.spacing)]) * (1 - 1e-9)
        is_inner = np.all([self.model.in_goal(grid.wrapped(centres + nudge[:, None])) for nudge in nudges], axis=0)
        if not is_inner.any() or is_inner.all():
            return points[:, ~is_inner]
        tree = KDTree(cells[:, is_inner].T, balanced_tree=False)
        return points[:, ~is_inner][
            :, tree.query(cells[:, ~is_inner].T, p=np.inf, distance_upper_bound=2.5)[0] == np.inf
        ]

    def may_meet(self, least: Floats, most: Floats) -> Flags:
        """For boxes, given by columns of their corners."""
        return np.logical_and.reduce((self._lower <= most) & (least <= self._upper))

    def holds(self, x: Floats) -> Flags:
        return self.model.in_goal(x) if self._tree is None else self.model.in_goal(x) | (self._distance(x) < np.inf)

    def is_nearing(self, x: Floats, later: Floats) -> Flags:
        """Whether short moves from points that it `holds` head for the goal, or are in it."""
        moved = np.linalg.norm((self.grid.wrapped(later, x) - x) / self.grid.spacing[:, None], axis=0)
        left = self.cells_left(x)
        return np.asarray((left == 0) | (left - self.cells_left(later) >= HEADING * moved) | np.zeros(len(moved), bool))

    def cells_left(self, x: Floats) -> Floats | float:
        """From points that it `holds` to the goal itself."""
        return 0.0 if self._tree is None else np.where(self.model.in_goal(x), 0, self._distance(x).clip(max=2))

    def _distance(self, x: Floats) -> Floats:
        distance, near = np.full(x.shape[1], np.inf), self.may_meet(x, x)
        if self.model.plant.dt:  # a step that lands on a node is exact
            near &= (abs((cells := self.grid.in_cells(x)) - cells.round()) > SNAP).any(axis=0)
        if self._tree is not None and near.any():
            distance[near] = self._tree.query(self.grid.in_cells(x[:, near]).T, distance_upper_bound=REACH)[0]
        return distance
