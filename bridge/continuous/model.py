"""A plant whose sizes are known, with its user's functions ready to be called on many points."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bridge.continuous.bounds import read_box
from bridge.continuous.calling import Batched, describe_point
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Flags, Floats
from bridge.core.errors import ModelError

MOST_GUESSED_SIZE = 32
MOST_SUBSTEPS = 64


class Step(NamedTuple):
    """Where held inputs lead, at what cost, and in continuous time the velocity at the start."""

    states: Floats
    cost: Floats
    velocity: Floats


class Model:
    """Points are columns. ``near`` is a state at which the functions may be tried, which gives their sizes.

    A run passes its states through ``wrap`` before the functions see them, which brings angles into one period.
    """

    def __init__(self, plant: ControlProblem, near: Floats, wrap: Callable[[Floats], Floats] = np.asarray) -> None:
        self.plant, self.n, self.near, self.wrap = plant, len(near), near, wrap
        self.is_noisy = plant.noise is not None and bool(plant.noise.any())
        if plant.n_states not in (None, self.n):
            raise ModelError(f"The plant has {plant.n_states} states, but was given {self.n}.")
        self.m = plant.n_inputs or _count_inputs(plant, near)
        self.inputs = read_box(plant.input_bounds, "input_bounds", self.m)
        self.states = read_box(plant.state_bounds, "state_bounds", self.n)
        self.motion, self.cost = Batched(plant.dynamics, "dynamics", self.n), Batched(plant.cost, "cost", 1)
        self._terminal = Batched(plant.terminal, "terminal", 1) if callable(plant.terminal) else None
        self._goal = plant.goal and Batched(plant.goal, "goal", 1)
        self._obstacles = plant.obstacles and Batched(plant.obstacles, "obstacles", 1)

    def terminal(self, x: Floats) -> Floats:
        if self._terminal is not None:
            return self._terminal(x)[0]
        if self.plant.terminal is None:
            return np.zeros(x.shape[1])
        error = x if self.plant.lq is None else x - self.plant.lq.term("reference")[:, None]
        return (error * (self.plant.terminal @ error)).sum(axis=0)

    def in_goal(self, x: Floats) -> Flags:
        return _inside(self._goal, x)

    def in_obstacle(self, x: Floats) -> Flags:
        return _inside(self._obstacles, x)

    def admitted(self, u: Floats) -> Floats:
        """The nearest inputs that the plant has."""
        if (listed := self.plant.input_set) is None:
            return u.clip(*(side[:, None] for side in self.inputs))
        return listed[((u.T[:, None] - listed) ** 2).sum(axis=2).argmin(axis=1)].T + 0 * u

    def discount_over(self, span: float) -> float:
        return self.plant.discount if self.plant.dt else math.exp(-self.plant.discount_rate * span)

    def step(
        self, x: Floats, u: Floats, span: float, substeps: int = 1, tidy: Callable[[Floats], Floats] | None = None
    ) -> Step:
        """One step of a discrete plant, or the classical Runge-Kutta method over ``span``.

        ``tidy`` brings an inner point back into the functions' domain. Without it, a NaN there is the caller's to
        judge.
        """
        motion, cost = (self.motion, self.cost) if tidy else (self.motion.unchecked, self.cost.unchecked)
        if self.plant.dt:
            return Step(motion(x, u), cost(x, u)[0], x)
        h, total, velocity = span / substeps, np.zeros(x.shape[1]), x
        for index in range(substeps):
            start, rate = x, x
            for stage, (lead, weight) in enumerate(((0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1, 1 / 6))):
                point = start + lead * h * rate if stage else start
                point = tidy(point) if tidy and (stage or index) else point
                rate = motion(point, u)
                velocity = rate if stage == index == 0 else velocity
                x = x + weight * h * rate
                total += weight * h * self.discount_over((index + lead) * h) * cost(point, u)[0]
        return Step(x, total, velocity)

    def enough_substeps(
        self, x: Floats, u: Floats, span: float, allowed: Floats, tidy: Callable[[Floats], Floats] | None = None
    ) -> int:
        """The fewest with which nearly all of some points end within ``allowed`` of where twice as many lead."""
        substeps, last = 1, self.step(x, u, span, 1, tidy).states
        while not self.plant.dt and substeps < MOST_SUBSTEPS:
            finer = self.step(x, u, span, 2 * substeps, tidy).states
            if (abs(finer - last) <= allowed[:, None]).all(axis=0).mean() >= 0.9:
                break
            substeps, last = 2 * substeps, finer
        return substeps


def _inside(region: Any, x: Floats) -> Flags:
    if region is None:
        return np.zeros(x.shape[1], bool)
    inside = (given := region(x)[0]) == 1
    if np.count_nonzero(given) != np.count_nonzero(inside):
        column = ((given != 0) & ~inside).argmax()
        raise ModelError(
            f"{region.name} must return True or False, but returned {given[column]:g} at "
            f"{describe_point(x[:, column])}. Compare a distance, as in `abs(x[0]) < 0.1`."
        )
    return inside


def count_states(plant: ControlProblem) -> int:
    """The size at which the dynamics return as many numbers as they were given."""
    for count in [plant.n_states] if plant.n_states else range(1, MOST_GUESSED_SIZE + 1):
        x, u = np.full(count, 0.5), np.zeros(plant.n_inputs or 1)
        try:
            with np.errstate(all="ignore"):
                if plant.n_states or len(plant.dynamics(x, u)) == count:
                    return count
        except (IndexError, ValueError, ArithmeticError, TypeError):
            continue
    raise ModelError(
        "The number of states cannot be told from this plant. Give ControlProblem n_states= and n_inputs=."
    )


def _count_inputs(plant: ControlProblem, x: Floats) -> int:
    """The fewest inputs that both functions accept."""
    for count in range(1, MOST_GUESSED_SIZE + 1):
        u = np.zeros(count).clip(*read_box(plant.input_bounds, "input_bounds", count))
        try:
            with np.errstate(all="ignore"):
                plant.dynamics(x.copy(), u.copy())
                plant.cost(x.copy(), u.copy())
        except (IndexError, ValueError, ArithmeticError):
            continue
        return count
    raise ModelError(
        f"dynamics and cost fail at {describe_point(x)} for any number of inputs. Check the number of states, or pass "
        f"n_inputs=."
    )
