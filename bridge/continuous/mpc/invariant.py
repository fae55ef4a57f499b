"""The largest set in which a linear law keeps every constraint for ever (Gilbert and Tan)."""

import numpy as np

from bridge.continuous.mpc.limits import SOFT, Limits
from bridge.core.arrays import Floats
from bridge.core.errors import ConvergenceError, NoSolutionError
from bridge.linear.results import LQSolution

MOST_STEPS = 1000
REDUNDANT = 1 + 1e-9


def invariant_limits(limits: Limits, law: LQSolution) -> Limits:
    """The set, as limits on the last input and state. Each row is followed until it is implied by the others."""
    lq, K = law.lq, law.K
    n, m = lq.B.shape
    if law.stability_margin <= 0:
        raise NoSolutionError("There is no terminal set, since the discounted optimum leaves the plant unstable.")
    loop = np.block([[np.zeros((m, m)), -K], [np.zeros((n, m)), lq.A - lq.B @ K]])
    rest = np.linalg.solve(
        np.eye(n + m) - loop, np.concatenate([law.feedforward, lq.B @ law.feedforward + lq.term("offset")])
    )
    rows, level = limits.rows[:, : n + m] + limits.rows[:, n + m :] @ loop, limits.rows @ np.tile(rest, 2)
    room, rows = np.concatenate([limits.upper - level, level - limits.lower]), np.concatenate([rows, -rows])
    if room.min(initial=np.inf) <= 0:
        raise NoSolutionError(
            f"There is no terminal set, since the set-point is not strictly within "
            f"{limits.names[room.argmin() % len(level)]}. Move the set-point, or leave terminal_set out."
        )
    fresh, found = (rows / room[:, None])[room < np.inf], np.zeros((0, n + m))
    for _ in range(MOST_STEPS):
        fresh = fresh[np.array([_greatest(row, found) > REDUNDANT for row in fresh], bool)]
        if not len(fresh):
            count = len(found)
            return Limits(
                found, np.full(count, -np.inf), 1 + found @ rest, ["the terminal set"] * count, [SOFT] * count
            )
        found, fresh = np.concatenate([found, fresh]), fresh @ loop
    raise ConvergenceError(
        f"The terminal set is not settled after {MOST_STEPS} steps. Bound every state, or leave terminal_set out."
    )


def _greatest(row: Floats, rows: Floats) -> float:
    """The greatest ``row @ z``, up to 2, where ``rows @ z <= 1``."""
    from scipy.optimize import linprog

    rows = np.vstack([rows, row / 2])
    unit = np.where(rows.any(axis=0), abs(rows).max(axis=0), 1)
    result = linprog(-row / unit, rows / unit, np.ones(len(rows)), bounds=(None, None))
    return float(-result.fun) if result.success else np.inf
