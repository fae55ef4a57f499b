"""What solving a plant on a grid returns."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.continuous.bounds import Box
from bridge.continuous.calling import describe_point
from bridge.continuous.grid.accuracy import SPOILED
from bridge.continuous.grid.controller import SAFE, GridController
from bridge.continuous.grid.field import chance_field
from bridge.continuous.grid.grid import Grid
from bridge.continuous.grid.horizon import Slice
from bridge.continuous.grid.kernels import DOOMED
from bridge.continuous.grid.rest import Rest
from bridge.continuous.grid.timeline import Timeline
from bridge.continuous.model import Model
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Flags, Floats, Indices
from bridge.core.errors import EdgeWarning, ModelError
from bridge.core.history import History
from bridge.linear.reading import read_vector


@dataclass(frozen=True, eq=False, repr=False)
class GridSolution:
    """The optimal cost and feedback of a plant. Queries take one state, or a row for each of many.

    ``error_bound`` is proved for the finite problem that was solved last. ``error_estimate`` is the discretisation
    error, from the coarser grids, whose differences fell at the ``order`` given. ``step`` is the scheme's time step.
    """

    model: Model
    grid: Grid
    slices: list[Slice]
    node_inputs: Floats
    input_range: Box
    input_counts: Indices
    rests: Sequence[Rest]
    step: float
    node_errors: Floats
    order: float
    error_bound: float
    method: str
    history: History

    @property
    def plant(self) -> ControlProblem:
        return self.model.plant

    @property
    def iterations(self) -> int:
        return self.history.last.iteration

    @property
    def value(self) -> Floats:
        """At the nodes, in the grid's shape, at time 0. It is infinite where no policy is feasible."""
        return np.where(self.slices[0].risk <= DOOMED, self.slices[0].value, np.inf).reshape(self.grid.shape)

    @property
    def policy(self) -> Floats:
        """The scheme's input at each node at time 0, with a last axis for its components."""
        return self.node_inputs.T.reshape(*self.grid.shape, -1).copy()

    @property
    def spoiled(self) -> Flags:
        """The nodes whose optimal path leaves the box, so that their value rests on a guess about the outside."""
        return (self.slices[0].exits > SPOILED).reshape(self.grid.shape)

    @cached_property
    def error_estimate(self) -> float:
        """The largest at any node that is feasible and not spoiled."""
        trusted = np.isfinite(self.value) & ~self.spoiled
        return float(self.node_errors[trusted.ravel()].max()) if trusted.any() else np.inf

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.plant, self.grid, self.slices, self.step)

    @cached_property
    def controller(self) -> GridController:
        return GridController(self.model, self.timeline, self.input_range, self.input_counts, self.rests)

    def value_at(self, x: ArrayLike, t: float = 0) -> Any:
        """The optimal cost. It warns at a spoiled state, and refuses one outside the grid."""
        points, is_one = self._read(x, t)
        with np.errstate(all="ignore"):
            value, points = self.timeline.value(points, t), self.grid.wrapped(points)
            if (arrived := self.model.in_goal(points)).any():
                value[arrived] = self.model.terminal(points[:, arrived])
            value[self.model.in_obstacle(points)] = np.inf
        if not self.plant.dt:  # a discrete plant's bounds apply from the next step
            value[((self.model.states.lower > points.T) | (self.model.states.upper < points.T)).any(axis=1)] = np.inf
        return float(value[0]) if is_one else value

    def gradient_at(self, x: ArrayLike, t: float = 0) -> Floats:
        """The value's gradient, which is the costate of the optimal path."""
        points, is_one = self._read(x, t)
        slopes = []
        with np.errstate(invalid="ignore"):
            for nudge in np.diag(self.grid.spacing / 4):
                ahead, behind = (self.timeline.value(points + sign * nudge[:, None], t) for sign in (1, -1))
                slopes.append((ahead - behind) / (2 * nudge.max()))
        return np.array(slopes).T[0] if is_one else np.array(slopes).T

    def error_at(self, x: ArrayLike) -> Any:
        """The estimated discretisation error of the value at time 0.

        It is infinite at a spoiled state, and at one that may not be feasible.
        """
        points, is_one = self._read(x, None)
        error = np.full(points.shape[1], np.inf)
        if np.isfinite(self.node_errors).all():
            is_edgy = self.timeline.spoils(points, 0) | (self.timeline.fields(0)[0].at(points, SAFE) == np.inf)
            error = np.where(is_edgy, error, chance_field(self.grid, self.node_errors).at(points))
        return float(error[0]) if is_one else error

    def is_spoiled(self, x: ArrayLike, t: float = 0) -> Any:
        """Whether a state is outside the grid, or its optimal path leaves it."""
        points = read_vector(x, "x", self.model.n, varying=True)
        spoiled = self.timeline.spoils(np.atleast_2d(points).T, t)
        return bool(spoiled[0]) if points.ndim == 1 and np.shape(x) != (1, self.model.n) else spoiled

    def __repr__(self) -> str:
        shares = {"spoiled by the edge": self.spoiled.mean(), "infeasible": np.isinf(self.value).mean()}
        step = "" if self.plant.dt else f"time step {self.step:.3g}, "
        return "\n".join(
            [
                f"Solution of {self.plant!r} on {self.grid!r}",
                f"method {self.method!r}, {step}{self.history.summary}",
                f"discretisation error about {self.error_estimate:.2g} (estimated, order {self.order:.1f})",
                f"error of the finite problem at most {self.error_bound:.2g} (proved)",
                *(f"{share:.1%} of the nodes are {name}" for name, share in shares.items() if share),
            ]
        )

    def _read(self, x: ArrayLike, t: float | None) -> tuple[Floats, bool]:
        given = read_vector(x, "x", self.model.n, varying=True)
        points = np.atleast_2d(given).T
        if (outside := self.timeline.is_outside(points)).any():
            raise ModelError(
                f"{describe_point(points[:, outside.argmax()])} is outside {self.grid!r}. Solve on a larger box."
            )
        if t is not None and (spoiled := self.timeline.spoils(points, t)).any():
            warnings.warn(
                f"The optimal path from {describe_point(points[:, spoiled.argmax()])} leaves the grid, so the value "
                f"there rests on a guess about the outside. Solve on a larger box, or give the plant state_bounds.",
                EdgeWarning,
                stacklevel=3,
            )
        return points, given.ndim == 1 and np.shape(x) != (1, self.model.n)
