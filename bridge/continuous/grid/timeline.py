"""A solved value as a function of the state and the time."""

import math

import numpy as np

from bridge.continuous.grid.accuracy import SPOILED
from bridge.continuous.grid.field import Field, chance_field
from bridge.continuous.grid.grid import Grid
from bridge.continuous.grid.horizon import Slice
from bridge.continuous.grid.kernels import SNAP
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Flags, Floats, as_count, as_number
from bridge.core.errors import ModelError

MOST_HELD = 4


class Timeline:
    """Fields are built from the slices as they are needed."""

    def __init__(self, plant: ControlProblem, grid: Grid, slices: list[Slice], step: float) -> None:
        self.plant, self.grid, self.slices, self.step = plant, grid, slices, step
        slack = np.where(grid.wraps, np.inf, SNAP * grid.spacing)
        self.lower, self.upper = grid.lower - slack, grid.upper + slack
        self._held: dict[int, tuple[Field, Field | None]] = {}

    def position(self, t: float) -> float:
        """The time in slices."""
        if self.plant.horizon is None:
            return 0
        position = as_count(t, "t") if self.plant.dt else as_number(t, "t") / self.step
        if not -1e-9 <= position <= len(self.slices) - 1 + 1e-9:
            raise ModelError(f"t must be from 0 to the horizon, {self.plant.horizon:g}, but is {t}.")
        return min(max(position, 0), len(self.slices) - 1)

    def fields(self, index: int) -> tuple[Field, Field | None]:
        """The value, and the chance of leaving the box if there is any."""
        if (held := self._held.get(index)) is None:
            value, risk, exits = self.slices[index]
            held = Field(self.grid, value, risk), chance_field(self.grid, exits) if exits.max() > SPOILED else None
            self._held = dict([*self._held.items(), (index, held)][-MOST_HELD:])
        return held

    def value(self, x: Floats, t: float) -> Floats:
        share, index = math.modf(self.position(t) + 1e-9)
        value = self.fields(int(index))[0].at(x)
        return value if share < 1e-8 else (1 - share) * value + share * self.fields(int(index) + 1)[0].at(x)

    def is_outside(self, x: Floats) -> Flags:
        return np.logical_or.reduce((self.lower > x.T) | (self.upper < x.T), axis=1)

    def spoils(self, x: Floats, t: float) -> Flags:
        exits = self.fields(round(self.position(t)))[1]
        return self.is_outside(x) if exits is None else self.is_outside(x) | (exits.at(x, np.inf) > SPOILED)
