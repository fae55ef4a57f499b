"""A plant over a fixed number of steps: its paths, their costs and their derivatives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bridge.continuous.calling import describe_point
from bridge.continuous.derivatives import Expansion, expand
from bridge.continuous.model import Model
from bridge.continuous.paths.terminal import Terminal
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Floats, first_true
from bridge.core.errors import ModelError

NUDGE = 1e-4  # of a variable's size, for differences
INTEGRATION = 1e-5  # of a state's size: the error allowed in a step

Law = Callable[[int, Floats], Floats]  # from a step's number and columns of states to columns of inputs


class Path(NamedTuple):
    states: Floats
    inputs: Floats
    cost: float


class Shooting:
    def __init__(self, model: Model, span: float, steps: int, terminal: Terminal, substeps: int = 1) -> None:
        require_smooth(model.plant)
        self.model, self.span, self.steps, self.terminal, self.substeps = model, span, steps, terminal, substeps
        self.discount = model.discount_over(span)
        self.weights = self.discount ** np.arange(steps + 1.0)
        self._lower, self._upper = (np.concatenate(sides) for sides in zip(model.states, model.inputs, strict=True))
        width = self._upper - self._lower
        self._least_sizes = np.where((width > 0) & (width < 100), width / 100, 0.01)

    def with_substeps(self, substeps: int) -> "Shooting":
        return Shooting(self.model, self.span, self.steps, self.terminal, substeps)

    def substeps_for(self, states: Floats, inputs: Floats) -> int:
        allowed = INTEGRATION * self.sizes(states, inputs)[: self.model.n]
        return self.model.enough_substeps(states[:-1].T, inputs.T, self.span, allowed)

    def checked_cost(self, states: Floats, inputs: Floats) -> tuple[float, int]:
        """A plan's cost, and the substeps that it needs. Twice as many as now say whether these are enough."""
        points, n = np.concatenate([states[:-1], inputs], axis=1).T, self.model.n
        finer = (self if self.model.plant.dt else self.with_substeps(2 * self.substeps))._advance(points)
        cost = float(self.weights[:-1] @ finer[-1] + self.weights[-1] * self.terminal(states[-1:].T)[0])
        slip = (abs(finer[:-1].T - states[1:]) / self.sizes(states, inputs)[:n]).max()
        return cost, self.substeps if self.model.plant.dt or slip <= 10 * INTEGRATION else self.substeps_for(
            states, inputs
        )

    def sizes(self, states: Floats, inputs: Floats) -> Floats:
        """Of each state and input along a path."""
        return np.maximum(np.concatenate([abs(states).max(axis=0), abs(inputs).max(axis=0)]), self._least_sizes)

    def follow(self, start: Floats, law: Law, count: int = 1) -> list[Path]:
        """``count`` paths at once, with inputs clipped. One that leaves the functions' domain has an infinite cost."""
        model, total = self.model, np.zeros(count)
        states, inputs = np.empty((self.steps + 1, model.n, count)), np.empty((self.steps, model.m, count))
        states[0], (lower, upper) = start[:, None], (side[:, None] for side in model.inputs)
        for t in range(self.steps):
            inputs[t] = np.minimum(np.maximum(law(t, states[t]), lower), upper)
            outputs = self._advance(np.concatenate([states[t], inputs[t]]))
            states[t + 1], total = outputs[:-1], total + self.weights[t] * outputs[-1]
        total = np.where(np.isfinite(states).all(axis=(0, 1)), total, np.inf)
        total = total + self.weights[-1] * self.terminal(np.nan_to_num(states[-1]))
        return [
            Path(states[..., k].copy(), inputs[..., k].copy(), cost if cost == cost else np.inf)
            for k, cost in enumerate(total)
        ]

    def expand(self, states: Floats, inputs: Floats, sizes: Floats) -> tuple[Expansion, Expansion]:
        """Of each step's next state and cost, and of the terminal cost. They may hold NaN."""
        points, nudges = np.concatenate([states[:-1], inputs], axis=1), NUDGE * sizes
        stages = expand(self._advance, points, nudges)
        if not np.isfinite(stages.curvature.sum()):  # the functions may end at a bound, so look from just inside
            inner = points.clip(self._lower + 2 * nudges, self._upper - 2 * nudges)
            stages = expand(self._advance, inner, nudges)._replace(value=stages.value)
        return stages, self.terminal.expand(states[-1], nudges[: self.model.n])

    def explain(self, states: Floats, inputs: Floats) -> ModelError:
        """Why a first path has no finite cost or derivatives."""
        if (lost := first_true(~np.isfinite(states))) is not None:
            states, inputs = states[: lost[0] + 1], inputs[: lost[0]]
        stages, ending = self.expand(states, inputs, self.sizes(np.nan_to_num(states, posinf=0, neginf=0), inputs))
        broken = first_true(~np.isfinite(stages.curvature))
        if broken is None:
            return ModelError(f"terminal is {ending.value}, or has no derivative, at {describe_point(states[-1])}.")
        x, u = states[broken[0]], inputs[broken[0]]
        self.model.motion.at(x, u), self.model.cost.at(x, u)
        return ModelError(
            f"dynamics or cost is not finite in the step from {describe_point(x, u)}. Give a guess= that keeps the "
            f"plant within their domain, or use a shorter step."
        )

    def _advance(self, points: Floats) -> Floats:
        n = self.model.n
        try:
            states, cost, _ = self.model.step(points[:n], points[n:], self.span, self.substeps)
        except ModelError as error:  # scalar code raises where NumPy would give NaN
            if error.__cause__ is None or isinstance(error.__cause__, IndexError):
                raise
            if points.shape[1] == 1:
                return np.full((n + 1, 1), np.nan)
            return np.hstack([self._advance(half) for half in np.array_split(points, 2, axis=1)])
        return np.concatenate([states, cost[None]])


def require_smooth(plant: ControlProblem) -> None:
    if plant.goal is not None or plant.obstacles is not None or plant.input_set is not None:
        raise ModelError(
            "A goal, obstacles or listed inputs have no derivatives to plan with. Solve on a grid, or put them into "
            "the cost as smooth terms."
        )
