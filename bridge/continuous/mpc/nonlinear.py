"""Planning on any smooth plant, by sequential quadratic programming with multiple shooting.

All steps are expanded in one call of the plant. Each program is condensed as a linear plan's is, about the backward
recursion's gains. Nothing is kept between calls, since a warm start could lead to another local optimum.
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import daqp
import numpy as np

from bridge.continuous.derivatives import Expansion
from bridge.continuous.mpc.limits import SOFT, Limits, along_plan
from bridge.continuous.mpc.plan import Plan
from bridge.continuous.paths.ilqr import optimise
from bridge.continuous.paths.kernels import condense, find_costates
from bridge.continuous.paths.shooting import Shooting
from bridge.continuous.paths.solver import first_path
from bridge.core.arrays import Floats
from bridge.core.errors import ConvergenceError, EdgeWarning, ModelError, NoSolutionError
from bridge.core.monitor import Monitor, Settings
from bridge.core.quiet import quietly

MOST_VARIABLES, MOST_ITERATIONS, MOST_HALVINGS = 1000, 60, 12
NEWTON_STEP, OTHER_STEP = 3e-4, 1e-6  # of a variable's size: the last step, with and without the exact Hessian
FEASIBLE = 1e-6  # of a constraint's size
FIRM = 1e4  # the price of passing a constraint by its own size, in plans' costs
MEMORY = 3  # merits, of which a step need only beat the worst


class Point(NamedTuple):
    """A plan in blocks of (previous input, state), with what is known about it."""

    blocks: Floats
    stages: Expansion
    ending: Expansion
    cost: float
    defects: Floats
    levels: Floats
    excess: Floats


class Step(NamedTuple):
    change: Floats
    costates: Floats
    multipliers: Floats
    gain: float
    is_newton: bool


class NonlinearPlanner:
    """``guess`` is a controller that gives the first plan. Without one, it holds the state and the ``rest`` input."""

    def __init__(self, shooting: Shooting, limits: Limits, soft: float | None, rest: Floats, guess: Any) -> None:
        self.limits, self.soft, self.guess, self.rest = limits, soft, guess, rest
        self.model, steps = shooting.model, shooting.steps
        if steps * self.model.m > MOST_VARIABLES:
            raise ModelError(
                f"A nonlinear plan may have {MOST_VARIABLES:,} inputs in all. Shorten the horizon, or use a longer "
                f"step."
            )
        self.rows = along_plan(limits.rows, steps).toarray()
        self.lower, self.upper = np.tile(limits.lower, steps), np.tile(limits.upper, steps)
        self.is_soft = np.array(limits.kinds * steps) == SOFT
        self._shootings = {1: shooting}

    def plan(self, x: Floats, previous: Floats | None) -> Plan:
        with np.errstate(all="ignore"):
            plan, breach = self._from(self._first_blocks(x, previous))
            if not plan.converged or (breach and self.soft is None):  # iLQR is slower, but finds its way from further
                with suppress(ConvergenceError, ModelError):
                    shooting, path = first_path(self._shootings[1], x, None, self.rest)
                    path = optimise(shooting, path, False, Monitor("ilqr", Settings(max_iter=300))).image
                    other = self._from(self._blocks(path.states, path.inputs, previous))
                    plan, breach = min((plan, breach), other, key=lambda each: (bool(each[1]), not each[0].converged))
        if breach and (self.soft is None or not plan.cost < np.inf):
            raise NoSolutionError(f"{breach} The search is local. With soft=True, state constraints give way instead.")
        if not plan.converged:
            warnings.warn(
                "The plan did not converge to a local optimum. The plant or the cost may have a kink.", stacklevel=3
            )
        return plan

    def _first_blocks(self, x: Floats, previous: Floats | None) -> Floats:
        shooting = self._shootings[1]
        if self.guess is not None:
            with suppress(NoSolutionError), quietly(EdgeWarning):
                return self._blocks(*first_path(shooting, x, self.guess, self.rest)[1][:2], previous)
        return self._blocks(x, self.rest if previous is None else previous.clip(*self.model.inputs), previous)

    def _blocks(self, states: Floats, inputs: Floats, previous: Floats | None) -> Floats:
        m = self.model.m
        blocks = np.empty((self._shootings[1].steps + 1, m + self.model.n))
        blocks[:, m:], blocks[1:, :m], blocks[0, :m] = states, inputs, 0 if previous is None else previous
        return blocks

    def _from(self, blocks: Floats) -> tuple[Plan, str | None]:
        """The plan, and a description of the constraint that it passes most, if any."""
        shooting, m = self._shootings[1], self.model.m
        while True:
            blocks, step, converged = self._descend(shooting, blocks)
            states, inputs = blocks[:, m:].copy(), blocks[1:, :m].clip(*self.model.inputs)
            cost, substeps = shooting.checked_cost(states, inputs)
            if substeps <= shooting.substeps:
                break
            shooting = self._shootings.setdefault(substeps, shooting.with_substeps(substeps))
        sizes = shooting.sizes(states, inputs)
        if not converged and not (abs(self._point(shooting, blocks, sizes).defects) <= 1e-4 * sizes[:-m]).all():
            # The steps do not join up, so the plan is judged by where its inputs really lead.
            states, inputs, cost = shooting.follow(states[0], lambda t, _: inputs[t, :, None])[0]
            blocks = self._blocks(states, inputs, blocks[0, :m])
            if not cost < np.inf:
                plan = Plan(states, inputs, cost, np.inf, np.inf, "sqp", False, is_local=True)
                return plan, "No plan was found along which the state stays finite."
        levels = self.rows @ blocks.ravel()
        excess = np.maximum(levels - self.upper, self.lower - levels)
        plan = Plan(states, inputs, cost, step.gain, float(excess.max(initial=0)), "sqp", converged, is_local=True)
        if plan.violation <= 0 or (shares := excess / self._row_sizes(shooting, blocks, sizes)).max() <= FEASIBLE:
            return plan, None
        row = int(np.flatnonzero(shares > FEASIBLE)[0])
        at, own = divmod(row, len(self.limits.rows))
        at += bool(self.limits.rows[own, -self.model.n :].any())
        return (
            plan,
            f"No plan was found that keeps {self.limits.names[own]}: at step {at} the best passes it by "
            f"{excess[row]:.6g}.",
        )

    def _descend(self, shooting: Shooting, blocks: Floats) -> tuple[Floats, Step, bool]:
        m, n = self.model.m, self.model.n
        sizes = shooting.sizes(blocks[:, m:], blocks[1:, :m])
        point = self._point(shooting, blocks, sizes)
        if not np.isfinite(point.cost + point.stages.curvature.sum() + point.ending.curvature.sum()):
            raise shooting.explain(blocks[:, m:], blocks[1:, :m])
        step = Step(0 * blocks, np.zeros((shooting.steps, n)), np.zeros(len(self.rows)), np.inf, False)
        recent, weights, prices = [point], np.zeros(n), np.zeros(len(self.rows))
        for _ in range(MOST_ITERATIONS):
            if (found := self._step(shooting, point, step, sizes)) is None:
                break
            step, spans = found, abs(found.change).max(axis=0)
            if max((spans[:m] / sizes[n:]).max(), (spans[m:] / sizes[:n]).max()) <= (
                NEWTON_STEP if step.is_newton else OTHER_STEP
            ):
                return (
                    point.blocks + step.change,
                    step._replace(gain=step.gain * (NEWTON_STEP if step.is_newton else 1)),
                    True,
                )
            weights = np.maximum(weights / 2, 1.5 * abs(step.costates).max(axis=0))
            prices = np.maximum(prices / 2, abs(step.multipliers) * (1 if self.soft not in (None, np.inf) else 1.5))
            if self.soft not in (None, np.inf):
                prices = np.where(self.is_soft, self.soft, 1.5 * prices)

            def merit(each: Point, weights: Floats = weights, prices: Floats = prices) -> float:
                return float(each.cost + shooting.weights[:-1] @ abs(each.defects) @ weights + prices @ each.excess)

            to_beat = max(map(merit, recent))
            for halving in range(MOST_HALVINGS):
                blocks = point.blocks + 0.5**halving * step.change
                trial = self._point(shooting, blocks, sizes := shooting.sizes(blocks[:, m:], blocks[1:, :m]))
                if merit(trial) < to_beat - 1e-4 * 0.5**halving * step.gain and np.isfinite(
                    trial.stages.curvature.sum()
                ):
                    break
            else:
                break
            point, recent = trial, [*recent, trial][-MEMORY:]
        is_steady = (abs(point.defects) <= FEASIBLE * sizes[:n]).all() and step.gain <= 1e-8 * abs(point.cost)
        return point.blocks, step, bool(is_steady)

    def _point(self, shooting: Shooting, blocks: Floats, sizes: Floats) -> Point:
        m, levels = self.model.m, self.rows @ blocks.ravel()
        stages, ending = shooting.expand(blocks[:, m:], blocks[1:, :m], sizes)
        cost = shooting.weights[:-1] @ stages.value[:, -1] + shooting.weights[-1] * ending.value
        excess = np.maximum(np.maximum(levels - self.upper, self.lower - levels), 0)
        return Point(blocks, stages, ending, float(cost), stages.value[:, :-1] - blocks[1:, m:], levels, excess)

    def _step(self, shooting: Shooting, point: Point, last: Step, sizes: Floats) -> Step | None:
        """Newton's step, or where that has no minimum, one with less of the curvature and more damping."""
        (steps, n), m, (_, slope, curvature) = point.defects.shape, self.model.m, point.stages
        forms, gains = np.zeros((steps + 1, n + 1, n + 1)), np.empty((steps, m, n + 1))
        forms[-1, :n, :n], forms[-1, n, :n] = point.ending.curvature / 2, point.ending.slope / 2
        forms[-1, :n, n] = forms[-1, n, :n]
        response = np.zeros((point.blocks.size, steps * m + 1))
        for attempt, (costates, damping) in enumerate(self._attempts(point, last, sizes)):
            if condense(slope, curvature, point.defects, costates, damping, shooting.discount, forms, gains, response):
                is_newton = attempt == 0 and last.gain < np.inf
                break
        else:
            return None
        rows = self.rows @ response
        levels = point.levels + rows[:, -1]
        lower, upper, correction, multipliers = (
            self.lower - levels,
            self.upper - levels,
            np.zeros(steps * m),
            0 * levels,
        )
        if len(levels) and max(lower.max(), -upper.min()) > 0:
            scale = self._row_sizes(shooting, point.blocks, sizes)
            if (found := self._corrected(rows[:, :-1], lower, upper, scale, abs(point.cost))) is None:
                return None
            correction, multipliers = found
        change = (response[:, :-1] @ correction + response[:, -1]).reshape(point.blocks.shape)
        forces = (multipliers @ self.rows).reshape(change.shape)
        costates = find_costates(slope, forms, gains, shooting.discount, change, forces)
        return Step(change, costates, multipliers, abs(float(forms[0, n, n] + correction @ correction)), is_newton)

    def _attempts(self, point: Point, last: Step, sizes: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Damping an input that stays at its bound changes nothing, so that is tried before giving up curvature."""
        m, none = self.model.m, np.zeros((len(point.defects), self.model.m))
        yield last.costates, none
        inputs, (lower, upper) = point.blocks[1:, :m], self.model.inputs
        unit = (abs(point.cost) or 1.0) / sizes[-m:] ** 2
        if (held := np.minimum(inputs - lower, upper - inputs) <= 1e-9 * sizes[-m:]).any():
            for damping in (1e-2, 1):
                yield last.costates, damping * unit * held
        for damping in (0, *10.0 ** np.arange(-6, 7)):
            yield 0 * last.costates, none + damping * unit

    def _corrected(
        self, rows: Floats, lower: Floats, upper: Floats, scale: Floats, cost: float
    ) -> tuple[Floats, Floats] | None:
        """The least correction within the gaps, and the multipliers. Soft rows give way if they may, or must."""
        count, size = rows.shape[1], (cost or 1.0) ** 0.5
        rows, sides = rows * (size / scale[:, None]), [(side / scale).clip(-1e30, 1e30) for side in (upper, lower)]
        if self.soft in (None, np.inf):
            correction, _, flag, details = daqp.solve(np.eye(count), np.zeros(count), rows, *sides, primal_tol=1e-9)
            if flag == 1:
                return size * correction, 2 * size**2 * details["lam"] / scale
        soft = np.flatnonzero(self.is_soft)
        prices = np.full(len(soft), FIRM) if self.soft in (None, np.inf) else self.soft * scale[soft] / size**2
        slack, extra = np.eye(len(rows))[:, soft], 2 * len(soft)
        form = np.diag(np.append(np.tile(1e-6 * prices, 2), np.ones(count)))
        sides = [np.append(np.full(extra, own), side) for own, side in zip((1e30, 0.0), sides, strict=True)]
        slope = np.append(np.tile(prices / 2, 2), np.zeros(count))
        correction, _, flag, details = daqp.solve(
            form, slope, np.hstack([slack, -slack, rows]), *sides, primal_tol=1e-9
        )
        return (size * correction[extra:], 2 * size**2 * details["lam"][extra:] / scale) if flag == 1 else None

    def _row_sizes(self, shooting: Shooting, blocks: Floats, sizes: Floats | None = None) -> Floats:
        m, n = self.model.m, self.model.n
        sizes = shooting.sizes(blocks[:, m:], blocks[1:, :m]) if sizes is None else sizes
        return np.tile(
            (abs(self.limits.rows) @ np.concatenate([sizes[n:], sizes, sizes[:n]])).clip(1e-300), shooting.steps
        )
