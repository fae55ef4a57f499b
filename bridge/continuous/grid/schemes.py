"""Where inputs lead in one step on a grid, and at what cost."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bridge.continuous.calling import describe_point
from bridge.continuous.grid.field import MOST_RISK, NO_ORIGINS, Field
from bridge.continuous.grid.goals import Goal
from bridge.continuous.grid.grid import Grid
from bridge.continuous.grid.kernels import SNAP
from bridge.continuous.model import Model, Step
from bridge.core.arrays import Flags, Floats, first_true
from bridge.core.errors import ModelError
from bridge.linear.stage import square_root

MOST_SAMPLES, BISECTIONS = 32, 6  # along a step, in search of the goal and obstacles
BATCH = 16_384  # points that stay in the cache while NumPy works on them


class Moves(NamedTuple):
    """The ``cost`` of some inputs at some states, (states, inputs), and the ``targets`` in cells, (n, cost.size).

    A barred move has an infinite cost. The target of such a move, and of one that ends the problem, is NaN.
    """

    targets: Floats
    cost: Floats
    origins: Floats  # the states in cells, if the scheme needs them

    def chosen(self, kept: Flags) -> "Moves":
        """The kept ones, each in a row of its own."""
        origins = self.origins.repeat(kept.sum(axis=1), axis=1) if self.origins.size else self.origins
        return Moves(self.targets.compress(kept.ravel(), axis=1), self.cost[kept][:, None], origins)


class SemiLagrangian:
    """Follows the plant for ``step`` with the input held, and then adds noise as a few outcomes."""

    curved = True

    def __init__(self, model: Model, grid: Grid, step: float, goal: Goal | None = None) -> None:
        self.model, self.grid, self.step, self.goal, self.substeps = model, grid, step, goal, 1
        self.discount, self.outcomes = self._discount(), self._outcomes()
        spread = 0.0 if not self.curved else abs(self.outcomes[:, :-1]).max(axis=0) * grid.spacing
        slack = SNAP * grid.spacing - spread
        self._lower, self._upper = (model.states.lower - slack)[:, None], (model.states.upper + slack)[:, None]
        self._is_bounded = bool(np.isfinite(model.states).any())
        self.is_constrained = self._is_bounded or model.plant.obstacles is not None

    def moves(self, x: Floats, u: Floats) -> Moves:
        """``x`` is (n, k). ``u`` is (m, a) for inputs that all share, or (m, k, a)."""
        (n, count), choices = x.shape, u.shape[-1]
        targets, cost, size = np.empty((n, count, choices)), np.empty((count, choices)), max(1, BATCH // choices)
        for first in range(0, count, size):
            part = slice(first, first + size)
            states = x[:, part].repeat(choices, axis=1)
            inputs = np.tile(u, len(cost[part])) if u.ndim == 2 else u[:, part].reshape(len(u), -1)
            ends, cost[part].ravel()[:] = self._judged(states, inputs, self._advance(states, inputs))
            targets[:, part] = self.grid.in_cells(ends).reshape(n, -1, choices)
        return Moves(targets.reshape(n, -1), cost, NO_ORIGINS if self.curved else self.grid.in_cells(x).round().copy())

    def q_values(self, moves: Moves, field: Field) -> Floats:
        return field.back_up(moves.targets, moves.origins, moves.cost, self.outcomes, self.discount, MOST_RISK)

    def tidy(self, x: Floats) -> Floats:
        """The user's functions need only be defined within the bounds, and over one period."""
        x = self.grid.wrapped(x)
        return x.clip(*(side[:, None] for side in self.model.states)) if self._is_bounded else x

    def bars(self, x: Floats) -> Flags:
        barred: Any = (
            ((x < self._lower) | (x > self._upper)).any(axis=0) if self._is_bounded else np.zeros(x.shape[1], bool)
        )
        if self.model.plant.obstacles is not None:
            for offset in self.outcomes[:, :-1] * self.grid.spacing if self.curved else np.zeros((1, len(x))):
                barred |= self.model.in_obstacle(self.tidy(x + offset[:, None]))
        return barred

    def _advance(self, x: Floats, u: Floats) -> Step:
        return self.model.step(x, u, self.step, self.substeps, self.tidy)

    def _discount(self) -> float:
        return self.model.discount_over(self.step)

    def _outcomes(self) -> Floats:
        """A pair for each direction of the noise, and the centre. They match its covariance and fourth moments."""
        plant, n = self.model.plant, self.model.n
        if not self.model.is_noisy or plant.noise is None:
            return np.eye(1, n + 1, n)
        # Noise that comes at a step's end is discounted for longer than it should be.
        duration = 1.0 if plant.dt else self.step * self.model.discount_over(-self.step / 2 * (plant.horizon is None))
        root = square_root(plant.noise * duration).T / self.grid.spacing
        root = root[np.linalg.norm(root, axis=1) > 1e-7 * abs(root).max()]
        reach = max(3, len(root))
        sides = np.column_stack([np.vstack([root, -root]) * reach**0.5, np.full(2 * len(root), 0.5 / reach)])
        return np.vstack([sides, np.append(np.zeros(n), 1 - len(root) / reach)]) if len(root) < reach else sides

    def _judged(self, x: Floats, u: Floats, step: Step) -> tuple[Floats, Floats]:
        """The ends and costs of some steps, allowing for bounds, obstacles and the goal."""
        (ends, cost, _), plant = step, self.model.plant
        if (place := first_true(cost == -np.inf)) is not None:
            raise ModelError(
                f"cost is -inf at {describe_point(x[:, place[0]], u[:, place[0]])}. Bound the inputs away from that."
            )
        barred = ~(cost < np.inf) | ~(abs(ends).max(axis=0) < 1e150)
        arrived = np.zeros(len(cost), bool)
        if plant.goal is not None or plant.obstacles is not None:
            ends = np.where(barred, x, ends)
            share = self._arrival(x, step := step._replace(states=ends))
            barred, arrived = barred | self._crashes(x, step, share), share <= 1
            if self.goal is not None and arrived.any():
                entry, delay = (
                    self._along(x[:, arrived], _part(step, arrived), share[arrived]),
                    self.discount ** share[arrived],
                )
                cells = np.linalg.norm((ends - x)[:, arrived] / self.grid.spacing[:, None], axis=0)
                paid = share[arrived] + self.goal.cells_left(entry) / np.maximum(cells, 1e-9)
                cost = cost.copy()
                cost[arrived] = paid * cost[arrived] + delay * self.model.terminal(entry)
                ends[:, arrived] = entry
        if self.is_constrained:
            barred |= self.bars(ends)
        if barred.any() or arrived.any():
            return np.where(barred | arrived, np.nan, ends), np.where(barred, np.inf, cost)
        return ends, cost

    def _crashes(self, x: Floats, step: Step, until: Floats) -> Flags:
        """Whether each step meets an obstacle before the share ``until`` of it."""
        crashed = np.zeros(x.shape[1], bool)
        for share in () if self.model.plant.dt or self.model.plant.obstacles is None else self._samples(x, step):
            crashed |= self.model.in_obstacle(self._along(x, step, share)) & (share <= until)
        return crashed

    def _arrival(self, x: Floats, step: Step) -> Floats:
        """The share of each step at which the goal is entered, or infinity."""
        if self.goal is None:
            return np.full(x.shape[1], np.inf)
        shares = np.where(self.goal.holds(self.tidy(step.states)), 1.0, np.inf)
        if self.model.plant.dt:
            return shares if len(self.outcomes) == 1 else shares + np.inf
        corners = np.array([x, x + self.step / 2 * step.velocity, step.states])  # which enclose the parabola
        if len(near := np.flatnonzero(self.goal.may_meet(corners.min(axis=0), corners.max(axis=0)) | (shares == 1))):
            x, step, share = x[:, near], _part(step, near), shares[near]
            for reached in (samples := self._samples(x, step))[-2::-1]:
                share[self.goal.holds(self._along(x, step, reached))] = reached
            x, step, near, share = x[:, share <= 1], _part(step, share <= 1), near[share <= 1], share[share <= 1]
            for halving in range(1, BISECTIONS + 1 if len(near) else 0):
                sooner = share - 0.5**halving * samples[0]
                share = np.where(self.goal.holds(self._along(x, step, sooner)), sooner, share)
            if len(near):  # a path that only passes by has not arrived
                entry, later = (self._along(x, step, share + lead * samples[0]) for lead in (0, 0.05))
                share[~self.goal.is_nearing(entry, later)] = np.inf
            shares[near] = share
        return shares

    def _samples(self, x: Floats, step: Step) -> Floats:
        count = int(min(MOST_SAMPLES, 1 + 1.5 * (abs(step.states - x) / self.grid.spacing[:, None]).max()))
        return np.arange(1.0, count + 1) / count

    def _along(self, x: Floats, step: Step, share: Floats | float) -> Floats:
        """The parabola that leaves at the true velocity and ends at the true state."""
        lead = 0.0 if self.model.plant.dt else self.step * share * (1 - share)
        return self.tidy(x + lead * step.velocity + share**2 * (step.states - x))


class Upwind(SemiLagrangian):
    """Kushner and Dupuis's Markov chain, which jumps to a neighbouring node at rates that match drift and diffusion.

    It is monotone, and of the first order. Its step is short enough for the chance of staying put to be positive.
    """

    curved = False

    @staticmethod
    def jump_rates(model: Model, grid: Grid) -> Floats:
        """Rows of a neighbour's offset and the rate at which noise leads there."""
        n, axes = model.n, np.eye(model.n)
        noise = (
            np.zeros((n, n)) if model.plant.noise is None else model.plant.noise / np.outer(grid.spacing, grid.spacing)
        )
        own = 2 * noise.diagonal() - abs(noise).sum(axis=1)
        if (place := first_true(own < -1e-12 * noise.max())) is not None:
            raise ModelError(
                f"The noise along axis {place[0]} is too correlated with the others for the upwind scheme on this "
                f"grid. Make that axis finer, or use the default method."
            )
        jumps = [(axis, max(rate, 0)) for axis, rate in zip(axes, own, strict=True)]
        jumps += [
            (axes[i] + np.sign(noise[i, j]) * axes[j], abs(noise[i, j]))
            for i, j in combinations(range(n), 2)
            if noise[i, j]
        ]
        return np.array([[*sign * offset, rate / 2] for offset, rate in jumps for sign in (1, -1)])

    def _advance(self, x: Floats, u: Floats) -> Step:
        velocity = self.model.motion(x, u)
        return Step(x + self.step * velocity, self.step * self.discount * self.model.cost(x, u)[0], velocity)

    def _discount(self) -> float:
        return 1 / (1 + self.model.plant.discount_rate * self.step)

    def _outcomes(self) -> Floats:
        jumps = self.jump_rates(self.model, self.grid)
        jumps[:, -1] *= self.step
        return np.vstack([jumps, np.append(np.zeros(self.model.n), 1 - jumps[:, -1].sum())])


def _part(step: Step, chosen: Any) -> Step:
    return Step(step.states[:, chosen], step.cost[chosen], step.velocity[:, chosen])
