"""The feedback that is greedy for a grid's value."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bridge.continuous.bounds import Box
from bridge.continuous.calling import describe_point
from bridge.continuous.grid import kernels
from bridge.continuous.grid.accuracy import SPOILED
from bridge.continuous.grid.field import MOST_RISK, NO_ORIGINS, Field, chance_field
from bridge.continuous.grid.goals import Goal
from bridge.continuous.grid.inputs import Lattice
from bridge.continuous.grid.rest import Rest
from bridge.continuous.grid.schemes import SemiLagrangian
from bridge.continuous.grid.timeline import Timeline
from bridge.continuous.model import Model
from bridge.core.arrays import FLOAT, Floats, Indices
from bridge.core.errors import EdgeWarning, ModelError, NoSolutionError
from bridge.linear.reading import read_vector
from bridge.linear.sampling import sample
from bridge.linear.solvers import solve_by_default

LEAST_INPUTS = 33, 9, 5, 3  # on each axis, by the number of axes
GLANCE = 1 / 16  # of the scheme's step: how far ahead the value's slope is read
SAFE = 0.05  # the risk that a move may have, if any has so little


class GridController:
    """Minimises the Q value of the plant's own dynamics, on a lattice of inputs and then between its points.

    In continuous time that is the Hamiltonian, so the feedback suits any ``step`` up to this one's. If the input is so
    cheap that such a feedback would chatter, it looks a whole step ahead instead. It warns at a state
    outside the grid or spoiled by its edge.
    """

    def __init__(self, model: Model, timeline: Timeline, box: Box, counts: Indices, rests: Sequence[Rest]) -> None:
        self.model, self.plant, self.timeline, self.grid = model, model.plant, timeline, timeline.grid
        self.sizes = model.n, model.m
        self.step = timeline.step if self.plant.dt or not (self.plant.goal or model.is_noisy) else timeline.step / 8
        least = LEAST_INPUTS[min(model.m, len(LEAST_INPUTS)) - 1]
        self._lattice = Lattice(box, np.maximum(counts, least), self.plant.input_set)
        goal = None if self.plant.goal is None else Goal(model, self.grid, np.empty((model.n, 0)), self.grid.spacing)
        self._scheme = SemiLagrangian(model, self.grid, self.step, goal)
        self._rests = [rest for rest in rests if rest.regulator is not None and self.plant.input_set is None]
        self._is_free = not self._scheme.is_constrained and not any(each.risk.any() for each in timeline.slices)
        self._is_plain = self._is_free and (self.plant.goal is None or not self.plant.dt)
        self._span = 1.0 if self.plant.dt else GLANCE * self.step
        self._looks_ahead = not self._is_plain if self.plant.dt else self._would_chatter()
        self._gains = [self._gain(rest) for rest in self._rests]
        self._box = np.array([self.grid.lower, self.grid.spacing, self.grid.upper - self.grid.lower])

    def __call__(self, x: ArrayLike, t: float = 0) -> Floats:
        is_plain = type(x) is np.ndarray and x.dtype is FLOAT and x.shape == (self.model.n,)
        return self._moves(np.array(x if is_plain else read_vector(x, "x", self.model.n), ndmin=2), t)[0]

    def many(self, x: ArrayLike, t: float = 0) -> Floats:
        """The inputs for rows of states."""
        return self._moves(np.atleast_2d(read_vector(x, "x", self.model.n, varying=True)), t)

    def __repr__(self) -> str:
        return f"GridController of {self.plant!r}"

    def _would_chatter(self) -> bool:
        """Where the value is least, whether a held input does more to the value than it costs."""
        if self.plant.goal is not None or self.model.is_noisy or self.plant.input_set is not None:
            return False
        field = self.timeline.fields(0)[0]
        x = self.grid.columns(np.array([np.where(field.alive, field.value, np.inf).argmin()]))
        with np.errstate(all="ignore"):
            q = self._scheme.q_values(self._scheme.moves(x, self._lattice.points), field)[0]
            cost = self.step * self.model.cost(x.repeat(len(q), axis=1), self._lattice.points)[0]
        return bool((kept := q < np.inf).any() and np.ptp(q[kept]) > 2 * np.ptp(cost[kept]))

    def _gain(self, rest: Rest) -> Floats:
        regulator = rest.regulator
        assert regulator is not None
        if self.plant.dt or abs(regulator.poles).max() * self.step < 1:
            return regulator.K
        return solve_by_default(sample(regulator.lq, self.step)).K

    def _moves(self, rows: Floats, t: float) -> Floats:
        position, last = self.timeline.position(t), len(self.timeline.slices) - 1
        if self.plant.dt and self.plant.horizon is not None and position == last:
            raise ModelError(f"t must be below the horizon, {self.plant.horizon}, but is {t}.")
        field, exits = self.timeline.fields(
            min(int(position) + 1, last) if self.plant.dt else min(round(position + self._looks_ahead), last)
        )
        x, doubted = np.empty(rows.shape[::-1]), exits.rows if exits else NO_ORIGINS
        if (row := kernels.take_in(rows, self._box, *field.layout, doubted, SPOILED, x)) >= 0:
            self._doubt(rows, row)
        with np.errstate(all="ignore"):
            inputs = self._greedy(x, field)
        for rest, gain in zip(self._rests, self._gains, strict=True):
            self._regulate(rest, gain, x, inputs)
        return inputs.T

    def _greedy(self, x: Floats, field: Field) -> Floats:
        lattice, count = self._lattice, x.shape[1]
        shared = lattice.points if count == 1 else np.tile(lattice.points, count)
        q = self._q_values(x, shared, field, SAFE)
        if self._is_free:
            _, inputs, blocked = lattice.best(q)
            if not blocked.any() and q.min(axis=1).max() < np.inf:
                return inputs
        inputs, least = lattice.search(
            q, lambda rows, u: self._q_values(x[:, rows], u.reshape(len(u), -1), field, SAFE), np.inf
        )
        if len(risky := np.flatnonzero(least == np.inf)):
            inputs[:, risky] = self._safest(x[:, risky], field)
        return inputs

    def _q_values(self, x: Floats, u: Floats, field: Field, most_risk: float) -> Floats:
        """``u`` has the same number of columns for each state."""
        scheme, count = self._scheme, x.shape[1]
        if self._looks_ahead:
            moves = scheme.moves(x, u.reshape(len(u), count, -1))
            return field.back_up(*moves[::2], moves.cost, scheme.outcomes, scheme.discount, most_risk)
        x = x.repeat(u.shape[1] // count, axis=1)
        motion, cost = self.model.motion(x, u), self.model.cost(x, u).reshape(count, -1)
        if self.plant.dt:
            return field.back_up(
                self.grid.in_cells(motion), NO_ORIGINS, cost.copy(), scheme.outcomes, scheme.discount, MOST_RISK
            )
        targets = self.grid.in_cells(x + self._span * motion)
        q = field.back_up(targets, NO_ORIGINS, self._span * cost, field.certain, 1.0, 1.0)
        if not self._is_free:
            ahead = x + self.step * motion
            q.flat[scheme.bars(ahead) | scheme.bars((x + ahead) / 2) | (field.at(ahead, most_risk) == np.inf)] = np.inf
        return q

    def _safest(self, x: Floats, field: Field) -> Floats:
        """Near the edge of the feasible set, cost comes second."""
        points, failing = self._lattice.points, chance_field(self.grid, field.risk)
        moves = self._scheme.moves(x, points)
        risk = failing.back_up(
            moves.targets, NO_ORIGINS, 2.0 * (moves.cost == np.inf), self._scheme.outcomes, 1.0, np.inf
        )
        if (lost := risk.min(axis=1) > 0.99).any():
            raise NoSolutionError(
                f"From {describe_point(x[:, lost.argmax()])} no input keeps within the bounds, or leads to the end."
            )
        return points[:, risk.argmin(axis=1)]

    def _regulate(self, rest: Rest, gain: Floats, x: Floats, inputs: Floats) -> None:
        """Near a rest the Riccati gain takes over, where it is within the bounds, so the plant settles exactly."""
        offsets = rest.offsets(self.grid, x)
        if (near := (abs(offsets.T) <= rest.radius(self.grid)).all(axis=1)).any():
            law = rest.u - offsets.T @ gain.T
            near &= ((self.model.inputs.lower <= law) & (law <= self.model.inputs.upper)).all(axis=1)
            if self._scheme.is_constrained:
                near &= self._scheme.moves(x, law.T[:, :, None]).cost[:, 0] < np.inf
            inputs[:, near] = law[near].T

    def _doubt(self, rows: Floats, row: int) -> None:
        read_vector(rows, "x", self.model.n, varying=True)  # refuses a NaN
        warnings.warn(
            "The controller was asked at a state that is outside the grid, or whose optimal path leaves it. Its input "
            "there rests on a guess about the outside. Solve on a larger box, or give the plant state_bounds.",
            EdgeWarning,
            stacklevel=4,
        )
