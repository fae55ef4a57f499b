"""Plants as worlds for the core's rollout. In continuous time the input is held over each step."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from bridge.continuous.model import Model
from bridge.core.arrays import Floats
from bridge.core.errors import ConvergenceError
from bridge.core.quiet import quietly
from bridge.linear.lq import LQ
from bridge.linear.reading import read_vector, whole_steps
from bridge.linear.sampling import sample
from bridge.linear.stage import square_root

DIVERGED = 1e100  # a state beyond this ends the run at an infinite cost
ACCURACY = 1e-10  # of the integration within a step
MOST_SUBSTEPS = 5000


class LinearWorld:
    """Exact, in both time bases."""

    def __init__(self, lq: LQ, step: float, random: np.random.Generator) -> None:
        self.lq, self.random = lq if lq.dt else sample(lq, step), random
        self.discount, self._terms = self.lq.discount, lru_cache(maxsize=1)(self._terms_at)

    def advance(self, state: Floats, chosen: Any, step: int) -> tuple[Floats, Floats, float]:
        u = read_vector(chosen, "The controller's input", self.lq.n_inputs)
        following, cost = self.expected(state[:, None], u[:, None], step)
        spread = self._terms(step if self.lq.periods else 0)[-1]
        return following[:, 0] + (0 if spread is None else spread @ self.random.normal(size=len(state))), u, cost[0]

    def expected(self, x: Floats, u: Floats, step: int) -> tuple[Floats, Floats]:
        """The next states before noise, and the costs, of columns."""
        dynamics, cost, centre, following, _ = self._terms(step if self.lq.periods else 0)
        both = np.concatenate([x, np.ones((int(self.lq.is_affine), x.shape[1])), u]) - centre[:, None]
        return dynamics @ both + following[:, None], (both * (cost @ both)).sum(axis=0)

    def final_cost(self, state: Floats, step: int) -> float | None:
        if not abs(state).max() < DIVERGED:
            return math.inf
        if self.lq.terminal is None or step < self.lq.horizon:
            return None
        error = state - self.lq.term("reference", step)
        return float(error @ self.lq.terminal @ error)

    def _terms_at(self, period: int) -> tuple[Floats, Floats, Floats, Floats, Floats | None]:
        lq, stage = self.lq, self.lq.stage_at(period)
        centre = np.concatenate(
            [lq.term("reference", period), [0.0] * lq.is_affine, lq.term("input_reference", period)]
        )
        spread = None if lq.noise is None else square_root(lq.term("noise", period))
        return stage.dynamics[: lq.n_states], stage.cost, centre, lq.term("reference", period + 1), spread


class PlantWorld:
    """Inputs saturate at their bounds. On a nonlinear plant, a step's noise is added at its end."""

    def __init__(self, model: Model, step: float, random: np.random.Generator) -> None:
        plant, self.model, self.step, self.random = model.plant, model, step, random
        self.sizes = np.zeros(model.n + 1)
        self.linear = None if plant.lq is None else LinearWorld(plant.lq, step, random)
        self.discount = model.discount_over(step)
        self.horizon = (
            plant.horizon if plant.dt or not plant.horizon else whole_steps(plant.horizon, step, "The horizon")
        )
        self.spread = None if plant.noise is None else square_root(plant.noise * (1 if plant.dt else step))

    def advance(self, state: Floats, chosen: Any, step: int) -> tuple[Floats, Floats, float]:
        model = self.model
        u = model.admitted(read_vector(chosen, "The controller's input", model.m)[:, None])[:, 0]
        wrapped = model.wrap(state[:, None])[:, 0]
        following, u, cost = self._advance(wrapped, u, step)
        return following + (state - wrapped), u, cost

    def _advance(self, state: Floats, u: Floats, step: int) -> tuple[Floats, Floats, float]:
        model, plant = self.model, self.model.plant
        if self.linear is not None:
            return self.linear.advance(state, u, step)
        if plant.dt:
            state, cost = model.motion.at(state, u), model.cost.at(state, u)[0]
        else:

            def rates(time: float, both: Floats) -> Floats:
                nonlocal cost
                x = both[:-1]
                if (rate := model.cost.at(x, u)[0]) == np.inf:
                    cost, rate = np.inf, 0.0
                return np.append(model.motion.at(x, u), model.discount_over(time) * rate)

            cost = 0.0
            both = integrate(rates, np.append(state, 0.0), self.step, self.sizes)
            self.sizes = np.maximum(self.sizes, abs(both))
            state, cost = both[:-1], cost + both[-1]
        return state if self.spread is None else state + self.spread @ self.random.normal(size=model.n), u, cost

    def final_cost(self, state: Floats, step: int) -> float | None:
        if not abs(state).max() < DIVERGED:
            return math.inf
        x = self.model.wrap(state[:, None])
        return float(self.model.terminal(x)[0]) if step == self.horizon or self.model.in_goal(x)[0] else None


def integrate(
    rates: Callable[[float, Floats], Floats], start: Floats, span: float, sizes: Floats | float = 0.0
) -> Floats:
    """LSODA, which suits stiff plants too. A solution that escapes within the span is infinite.

    Errors that are tiny beside the ``sizes`` that components have had do not matter, so rounding is not chased at rest.
    """
    from scipy.integrate import LSODA

    sizes = np.maximum(sizes, np.maximum(abs(start), abs(rates(0.0, start)) * span))
    sizes, size = np.maximum(sizes, 1e-6 * sizes.max() or 1.0), float(abs(start).max())
    for accuracy in (ACCURACY, 1e4 * ACCURACY):
        solver = LSODA(rates, 0.0, start, span, rtol=accuracy, atol=accuracy * sizes / 100)
        with quietly():
            for _ in range(MOST_SUBSTEPS):
                if solver.status != "running" or not abs(solver.y).max() < DIVERGED**0.25 * (1 + size):
                    break
                solver.step()
        if solver.status == "finished":
            return solver.y.copy()
        if not abs(solver.y).max() <= 1e5 * size:
            return np.full(len(start), np.inf)
    raise ConvergenceError(
        "The motion could not be integrated over one step: the dynamics may jump back and forth there, as friction "
        "does at rest. Smooth them, or give them in discrete time."
    )
