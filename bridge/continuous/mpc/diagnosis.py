"""Finding the first constraint that no plan can keep."""

from bisect import bisect_left
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bridge.continuous.mpc.limits import HARD, RATE, SOFT
from bridge.continuous.mpc.program import NEGLIGIBLE, Program
from bridge.core.arrays import Floats


class Breach(NamedTuple):
    row: int
    amount: float  # positive above the upper bound, and negative below the lower one


def first_breach(program: Program, lower: Floats, upper: Floats) -> Breach | None:
    """The least breach at the earliest step that needs one, given gaps about a plan that follows the dynamics."""

    @cache
    def at(step: int) -> Breach | None:
        return _least_breach(program, lower, upper, step)

    if (breach := _rate_breach(program, lower, upper)) is not None:
        return breach
    # Short horizons come first: they are cheap, and on an unstable plant they are also the well-conditioned ones.
    last, low, high = int(program.step_of[-1]), 0, 0
    while at(high) is None:
        if high == last:
            return None
        low, high = high + 1, min(2 * high + 1, last)
    step = bisect_left(range(high), True, low, key=lambda step: at(step) is not None)
    return _least_breach(program, lower, upper, step, alone=True) or at(step)


def describe(program: Program, breach: Breach) -> str:
    row, above = breach.row, breach.amount > 0
    step, per_step = int(program.step_of[row]), program.limits.rows
    if step < program.lq.horizon and per_step[row % len(per_step), -program.lq.n_states :].any():
        step += 1
    limit = (
        ""
        if program.step_of[row] == program.lq.horizon
        else f" of {(program.upper if above else program.lower)[row]:g}"
    )
    return (
        f"No plan from this state keeps {program.names[row]}: at step {step} it is at best {abs(breach.amount):.6g} "
        f"{'above' if above else 'below'} its limit{limit}."
    )


def _rate_breach(program: Program, lower: Floats, upper: Floats) -> Breach | None:
    """Where each input's range of values, followed along the rate bounds, first misses its own bounds."""
    limits, m = program.limits, program.lq.n_inputs
    inputs = abs(limits.rows[:, program.width : program.width + m]).argmax(axis=1)
    for rate in np.flatnonzero(np.equal(limits.kinds, RATE)):
        for bound in np.flatnonzero(np.equal(limits.kinds, HARD) & (inputs == inputs[rate])):
            least = most = 0.0
            for first in range(0, program.lq.horizon * len(limits.rows), len(limits.rows)):
                least, most = least + lower[first + rate], most + upper[first + rate]
                amount = min(upper[first + bound] - least, 0) + max(lower[first + bound] - most, 0)
                if abs(amount) > NEGLIGIBLE * program.scale[rate]:
                    return Breach(first + int(rate), amount)
                least, most = max(least, lower[first + bound]), min(most, upper[first + bound])
    return None


def _least_breach(program: Program, lower: Floats, upper: Floats, step: int, alone: bool = False) -> Breach | None:
    """Minimise the breaches up to ``step`` or, if ``alone``, those of that step with the earlier limits kept."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    count, steps = int(program.step_of.searchsorted(step, side="right")), min(step + 1, program.lq.horizon)
    length, scale, kinds = (steps + 1) * program.width, program.scale[:count], program.kinds[:count]
    unit = sparse.diags_array(program.distance * program.sizes[:length] ** -0.5)
    dynamics = program.dynamics[: program.width + steps * program.lq.n_states, :length] @ unit
    dynamics = sparse.diags_array(1 / abs(dynamics).max(axis=1).toarray().ravel()) @ dynamics
    loose = np.flatnonzero((kinds == SOFT) & ((program.step_of[:count] == step) | (not alone)))
    slack = sparse.eye_array(count, format="csc")[:, loose]
    rows = sparse.diags_array(1 / scale) @ program.rows[:count, :length] @ unit
    matrix = sparse.block_array([[rows, -slack, slack], [dynamics, None, None]])
    sides = (np.append(gap[:count] / scale, np.zeros(dynamics.shape[0])) for gap in (lower, upper))
    prices = np.append(np.zeros(length), np.ones(2 * len(loose)))
    result = milp(prices, constraints=LinearConstraint(matrix, *sides), bounds=Bounds(np.where(prices, 0, -np.inf)))
    if result.x is None or not len(loose):
        return None
    amounts = np.subtract(*np.split(result.x[length:], 2))
    worst = abs(amounts).argmax()
    return Breach(int(loose[worst]), amounts[worst] * scale[loose[worst]]) if abs(amounts[worst]) > NEGLIGIBLE else None
