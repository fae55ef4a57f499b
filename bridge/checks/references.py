"""The best reference at hand for an audit on a plant."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bridge.api.calls import solve
from bridge.continuous.grid.results import GridSolution
from bridge.continuous.model import Model
from bridge.continuous.mpc.controller import MPC
from bridge.continuous.mpc.nonlinear import MOST_VARIABLES
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Floats, largest_finite
from bridge.core.errors import ConvergenceError, ModelError, NoSolutionError
from bridge.linear.reading import whole_steps
from bridge.linear.sampling import sample

MOST_TRACED = 8  # runs, where each value takes a plan


class Reference(NamedTuple):
    """``value(columns, step number)`` is its cost-to-go, and ``error`` that of its total from each start.

    With no ``controller``, its totals are its values.
    """

    name: str
    value: Callable[[Floats, int], Floats]
    controller: Any
    error: Floats
    is_cheap: bool


def best_reference(
    plant: ControlProblem, model: Model, starts: Floats, step: float, solution: GridSolution | None
) -> Reference:
    """The Riccati solution, or a long plan on a linear plant with no noise, or the grid, or else a local plan."""
    period, is_smooth = 1 if plant.dt else step, not (plant.goal or plant.obstacles) and plant.input_set is None
    if (
        plant.lq is not None
        and is_smooth
        and not np.isfinite([*model.inputs.lower, *model.inputs.upper, *model.states.lower, *model.states.upper]).any()
    ):
        best, held = solve(plant.lq), solve(plant.lq if plant.dt else sample(plant.lq, step))
        error = np.array(
            [
                abs((held.average_cost or 0) / period - (best.average_cost or 0))
                or abs(held.value_at(x) - best.value_at(x))
                for x in starts
            ]
        )
        return Reference(
            "the Riccati solution", lambda x, t: _quadratic_values(held, x, t), held.controller, error, True
        )
    if solution is not None and (plant.lq is None or plant.noise is not None or not is_smooth):
        error = solution.error_at(starts)
        return Reference(
            "the grid's controller",
            lambda x, t: solution.timeline.value(x, t * period),
            solution.controller,
            error,
            True,
        )
    if not is_smooth or plant.noise is not None:
        raise ModelError(
            "With noise, a goal, obstacles or listed inputs, the reference must come from a grid. Pass grid=."
        )
    planner = _Planner(plant, model, step)
    error = planner.lengthen(starts[np.argsort(-abs(starts).max(axis=1))[:MOST_TRACED]]) + np.zeros(len(starts))
    name = "a long-horizon QP" if plant.lq is not None else "a locally optimal plan"
    return Reference(name, planner.values, None, error, False)


class _Planner:
    def __init__(self, plant: ControlProblem, model: Model, step: float) -> None:
        self.plant, self.model, self.step = plant, model, step
        self.horizon = (
            None
            if plant.horizon is None
            else plant.horizon
            if plant.dt
            else whole_steps(plant.horizon, step, "The horizon")
        )
        self.steps = self.horizon or (400 if plant.lq is not None else max(10, 100 // model.m))
        self.most_inputs = MOST_VARIABLES * (1 if plant.lq is None else 4)
        self._plans: dict[tuple[int, float], MPC] = {}

    def values(self, x: Floats, t: int) -> Floats:
        if self.horizon == t:
            return self.model.terminal(x)
        return np.array([self._cost(state, self.steps - (t if self.horizon else 0)) for state in x.T])

    def lengthen(self, starts: Floats) -> float:
        """Double the plan for as long as that matters and is affordable, and return its error."""
        while True:
            costs = np.array([self._cost(x, self.steps) for x in starts])
            error = max(map(self._error, starts, costs.tolist()))
            if (
                self.horizon
                or error <= 1e-4 * largest_finite(costs)
                or 2 * self.steps * self.model.m > self.most_inputs
            ):
                return error + max(map(self._holding_error, starts, costs.tolist()))
            self.steps *= 2

    def _holding_error(self, x: Floats, whole: float) -> float:
        """In continuous time, what holding each input for twice as long changes."""
        if self.plant.dt:
            return 0.0
        steps = self.steps // 2 or 2
        change = abs(self._cost(x, steps, self.step * self.steps / steps) - whole)
        return change if change < np.inf else 0.0

    def _error(self, x: Floats, whole: float) -> float:
        """What halving the horizon changes."""
        return (
            0.0
            if whole == np.inf
            else 1e-8 * abs(whole) + (0 if self.horizon else abs(whole - self._cost(x, self.steps // 2)))
        )

    def _cost(self, x: Floats, steps: int, step: float | None = None) -> float:
        if (key := (steps, step or self.step)) not in self._plans:
            terminal = np.zeros((len(x), len(x))) if self.horizon and self.plant.terminal is None else None
            self._plans = dict(list(self._plans.items())[-2:]) | {key: MPC(self.plant, *key, terminal=terminal)}
        try:
            return self._plans[key].plan(x).cost
        except (NoSolutionError, ConvergenceError):
            return math.inf


def _quadratic_values(solution: Any, x: Floats, t: int) -> Floats:
    P, linear, constant, period = solution._value_terms(t)
    error = x.T - solution.lq.term("reference", period)
    return ((error @ P + 2 * linear) * error).sum(axis=1) + constant
