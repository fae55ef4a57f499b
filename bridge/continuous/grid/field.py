"""A value on a grid, between its nodes too."""

import math

import numpy as np

from bridge.continuous.grid import kernels
from bridge.continuous.grid.grid import Grid
from bridge.continuous.grid.kernels import BEND, DOOMED, RISK, VALUE
from bridge.core.arrays import Flags, Floats
from bridge.core.threads import even_spans, run_spans

NO_ORIGINS = np.empty((0, 0))
MOST_RISK = DOOMED + 0.05  # of a move. The slack leaves a node at the limit a move that keeps its own risk


class Field:
    """Interpolation is of the fourth order if ``curved``, and otherwise multilinear."""

    def __init__(self, grid: Grid, value: Floats, risk: Floats | float = 0.0, curved: bool = True) -> None:
        self.grid, self.layout, self.rows = grid, grid.layout, np.zeros((grid.size, BEND + len(grid.shape)))
        self.rows[:, RISK] = risk
        self.rows[:, VALUE] = np.where(self.alive, value, 0)
        for axis, (count, wraps) in enumerate(zip(*self.layout, strict=True) if curved else ()):
            kernels.measure_bends(self.rows, count, math.prod(grid.shape[axis + 1 :]), wraps, BEND + axis)
        self.certain = np.eye(1, len(grid.shape) + 1, len(grid.shape))  # the one outcome of a move with no noise

    @property
    def value(self) -> Floats:
        """Zero at the nodes that are not `alive`."""
        return self.rows[:, VALUE]

    @property
    def risk(self) -> Floats:
        return self.rows[:, RISK]

    @property
    def alive(self) -> Flags:
        return self.risk <= DOOMED

    def back_up(
        self, targets: Floats, origins: Floats, cost: Floats, outcomes: Floats, discount: float, most_risk: float
    ) -> Floats:
        """With no limit on the risk, the value is also held level outside the box, as suits a probability."""
        q = np.empty(cost.shape)
        arguments = targets, origins, cost, outcomes, *self.layout, self.rows, discount, most_risk, q
        run_spans(kernels.back_up, even_spans(len(cost), 4 * cost.size * len(outcomes) << len(targets)), *arguments)
        return q

    def at(self, x: Floats, most_risk: float = DOOMED) -> Floats:
        """The value at some columns, infinite where the risk is too great."""
        targets, nothing = np.ascontiguousarray(self.grid.in_cells(x)), np.zeros((x.shape[1], 1))
        return self.back_up(targets, NO_ORIGINS, nothing, self.certain, 1.0, most_risk)[:, 0]

    def on(self, other: Grid) -> Floats:
        """The value at another grid's nodes. Where there is none, the nearest one stands in."""
        field = self
        if not self.alive.all():
            from scipy.ndimage import distance_transform_edt

            nearest = distance_transform_edt(
                ~self.alive.reshape(self.grid.shape), return_distances=False, return_indices=True
            )
            field = Field(self.grid, self.value.reshape(self.grid.shape)[tuple(nearest)].ravel())
        return field.at(other.columns(np.arange(other.size)))


def chance_field(grid: Grid, chance: Floats) -> Field:
    return Field(grid, chance, curved=False)
