"""Planning on a linear plant with a quadratic cost."""

from typing import NamedTuple

import numpy as np

from bridge.continuous.bounds import Box
from bridge.continuous.mpc import kernels
from bridge.continuous.mpc.banded import solve_banded
from bridge.continuous.mpc.condensed import Condensed
from bridge.continuous.mpc.diagnosis import describe, first_breach
from bridge.continuous.mpc.limits import HARD, RATE, SOFT
from bridge.continuous.mpc.plan import Plan
from bridge.continuous.mpc.program import NEGLIGIBLE, TOLERANCE, Program
from bridge.core.arrays import ROUNDOFF, Floats
from bridge.core.errors import ConvergenceError, ModelError, NoSolutionError
from bridge.linear.affine import Terms

NO_CORRECTION = np.zeros(0)


class Aim(NamedTuple):
    """The references as a plan, the best plan for them from a zero start, its first move and its scaled gaps."""

    target: Floats
    plan: Floats
    move: Floats
    gaps: Floats


class Change(NamedTuple):
    """From the free plan to the best one, with each constraint's multiplier."""

    plan: Floats
    multipliers: Floats
    method: str


class LinearPlanner:
    """Tries the free plan, then DAQP, then PIQP. Each answer is checked against the constraints that it left out.

    A start is the state, after the previous input if rates are limited. ``tail`` has the terminal cost's affine terms.
    ``soft`` is the price of passing a state constraint, infinite to pass one only where there is no other plan.
    """

    def __init__(self, program: Program, inputs: Box, tail: Terms | None, soft: float | None) -> None:
        lq, self.program, self.soft, self.condensed = program.lq, program, soft, Condensed(program)
        (n, m), order = lq.B.shape, self.condensed.order
        self.from_start = program.from_start[:, 0 if RATE in program.limits.kinds else m :]
        self._response = np.ascontiguousarray((program.rows @ self.from_start / program.scale[:, None])[order].T)
        self._first = slice(n + m, n + 2 * m)
        self._law = np.hstack([self.from_start[self._first], self.condensed.to_plan[self._first, :m]])
        self._box, self._last_input = np.array(inputs), np.zeros(m)
        stages = np.outer(program.weights[:-1], np.concatenate([lq.term("q"), lq.term("r")]))
        last = program.weights[-1] * (np.zeros(n) if tail is None else tail.linear)
        self._slope = np.concatenate([np.zeros(m), stages.ravel(), last])
        self._constant = program.weights[:-1].sum() * lq.term("constant")
        if tail is not None:
            self._constant += program.weights[-1] * (tail.constant - 2 * tail.linear @ lq.term("reference"))

    def aim(self, states: Floats, inputs: Floats) -> Aim:
        """For N+1 references of the state, and N of the input."""
        program = self.program
        target = np.hstack([np.vstack([self._last_input, inputs]), states]).ravel()
        plan = program.free_plan(target, self._slope)
        gaps = (np.array([program.lower, program.upper]) - program.rows @ plan) / program.scale
        return Aim(target, plan, plan[self._first], gaps.take(self.condensed.order, axis=1).clip(-1e30, 1e30))

    def move(self, start: Floats, aim: Aim) -> Floats:
        found = self._quickly(start, aim)
        if found is None or (self.soft is not None and found[0].size):
            return self.plan(start, aim).inputs[0]
        return kernels.first_move(aim.move, self._law, start, found[0], self._box)

    def plan(self, start: Floats, aim: Aim) -> Plan:
        program, found, m = self.program, self._quickly(start, aim), self.program.lq.n_inputs
        free = aim.plan + self.from_start @ start
        lower, upper = program.lower - program.rows @ free, program.upper - program.rows @ free
        change = None if found is None else self._expanded(*found)
        if change is None or (
            self.soft is not None and (abs(change.multipliers[program.kinds == SOFT]) > self.soft).any()
        ):
            change = self._thoroughly(lower, upper)
        plan, level = free + change.plan, program.rows @ change.plan
        cost = float(
            (plan - aim.target) @ (program.cost @ (plan - aim.target)) + 2 * self._slope @ plan + self._constant
        )
        # The Lagrangian's slope in the corrections, and complementary slackness, make up the duality gap.
        slope = program.slope_in_corrections(program.cost @ change.plan + program.rows.T @ change.multipliers / 2)
        slope = slope[np.repeat(program.weights[:-1] > 1e-16, m)]  # later steps are lost in the rounding of the cost
        room = np.where(change.multipliers > 0, upper - level, np.where(change.multipliers < 0, level - lower, 0))
        room = room.clip(0) if self.soft is not None else room
        gap = slope @ slope + abs(change.multipliers * room).sum(where=np.isfinite(room)) + 16 * ROUNDOFF * abs(cost)
        blocks, violation = plan.reshape(-1, program.width), np.maximum(level - upper, lower - level).max(initial=0)
        inputs = blocks[1:, :m].clip(*self._box)
        return Plan(blocks[:, m:].copy(), inputs, cost, float(gap), float(violation), change.method)

    def _quickly(self, start: Floats, aim: Aim) -> tuple[Floats, Floats] | None:
        """The correction and DAQP's multipliers, which are empty if the free plan will do."""
        lower, upper = np.empty(aim.gaps.shape[1]), np.empty(aim.gaps.shape[1])
        verdict = kernels.shift_gaps(aim.gaps, self._response, start, TOLERANCE, lower, upper)
        if verdict == kernels.WITHIN:
            return NO_CORRECTION, NO_CORRECTION
        if verdict == kernels.NOT_FINITE:
            raise ModelError(
                f"x is {start[-self.program.lq.n_states :]}. Every entry must be a finite number below 1e150."
            )
        return self.condensed.solve(lower, upper)

    def _expanded(self, correction: Floats, multipliers: Floats) -> Change:
        program, condensed, whole = self.program, self.condensed, np.zeros(len(self.program.lower))
        if not correction.size:
            return Change(np.zeros(len(condensed.to_plan)), whole, "riccati")
        whole[condensed.order[: condensed.count]] = 2 * program.distance**2 * multipliers
        return Change(condensed.to_plan @ correction, whole / program.scale, "daqp")

    def _thoroughly(self, lower: Floats, upper: Floats) -> Change:
        program, soft = self.program, self.soft
        priced = soft if soft != np.inf else None
        change = None if priced is None and self.condensed.is_whole else self._by_piqp(lower, upper, priced)
        if change is not None:
            return change
        if (breach := first_breach(program, lower, upper)) is None:
            for slack in (0.0, NEGLIGIBLE, 100 * NEGLIGIBLE):  # the start may be on the very edge of the feasible ones
                slack *= program.scale * (program.kinds == SOFT)
                if (change := self._by_piqp(lower - slack, upper + slack, priced)) is not None:
                    return change
        elif soft is None or program.kinds[breach.row] != SOFT:
            advice = " With soft=True, state constraints give way instead." if program.kinds[breach.row] == SOFT else ""
            raise NoSolutionError(describe(program, breach) + advice)
        if soft == np.inf and (change := self._by_piqp(lower, upper, soft)) is not None:
            return change
        raise ConvergenceError(
            "The quadratic program is too ill-conditioned to solve from this state. If the plant is unstable, its "
            "inputs may be too weak to bring it back. Shorten the horizon, or bound the states."
        )

    def _by_piqp(self, lower: Floats, upper: Floats, price: float | None) -> Change | None:
        program = self.program
        if (found := solve_banded(program, lower, upper, price)) is None:
            return None
        level, hard = program.rows @ found[0], (program.kinds != SOFT) | (price is None)
        excess = np.maximum(level - upper, lower - level) / (program.scale + 1e-3 * abs(level))
        excess[(program.kinds == HARD) & (abs(level) > 1e10 * program.scale)] = np.inf  # the input is lost in rounding
        return Change(*found, "piqp") if excess.max(where=hard, initial=0) <= 100 * NEGLIGIBLE else None
