"""The arithmetic around one call of the QP solver, which in NumPy would take as long as the call."""

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.jit import kernel, unsigned
from bridge.linear.kernels.dense import product, solve_definite, transposed

WITHIN, OUTSIDE, NOT_FINITE = range(3)
ACTIVE, AT_LOWER = 1, 2


@kernel
def shift_gaps(gaps: Floats, response: Floats, start: Floats, tolerance: float, lower: Floats, upper: Floats) -> int:
    """Move the ``gaps`` by ``start @ response``, and say whether zero is still between them."""
    for i in range(lower.size):
        lower[i] = 0.0
    for j in range(start.size):
        if not abs(start[j]) < 1e150:
            return NOT_FINITE
        for i in range(lower.size):
            lower[i] += start[j] * response[j, i]
    outside = False
    for i in range(lower.size):
        lower[i], upper[i] = gaps[0, i] - lower[i], gaps[1, i] - lower[i]
        outside |= (lower[i] > tolerance) | (upper[i] < -tolerance)
    return OUTSIDE if outside else WITHIN


@kernel
def from_active_set(
    rows: Floats, columns: Floats, first: Indices, multipliers: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, float, float]:
    """The least correction that meets the bounds whose ``multipliers`` are not zero. Those are overwritten.

    ``columns`` is the transpose of ``rows`` and of any further constraints, and each is zero before its ``first``. Also
    return the most by which a constraint is missed, and the least clearance: the room at an idle constraint, or the
    push of an active one.
    """
    active, count = np.empty(multipliers.size, np.int64), 0
    for i in range(multipliers.size):
        active[count] = i
        count += multipliers[i] != 0
    chosen, bounds = np.zeros((max(count, 1), rows.shape[1])), np.zeros((max(count, 1), 1))
    for k in range(count):
        bounds[k, 0] = upper[active[k]] if multipliers[active[k]] > 0 else lower[active[k]]
        for j in range(rows.shape[1]):
            chosen[k, j] = rows[active[k], j]
    gram = product(chosen, transposed(chosen))
    weights, failed, _ = solve_definite(gram, bounds)
    correction = product(transposed(weights), chosen)
    level, excess, clearance = np.zeros(lower.size), np.inf if failed and count else 0.0, np.inf
    for j in range(columns.shape[0]):
        for i in range(unsigned(first[j]), unsigned(level.size)):
            level[i] += correction[0, j] * columns[j, i]
    for i in range(level.size):
        room = min(upper[i] - level[i], level[i] - lower[i])
        excess = max(excess, -room) if room == room else np.inf
        if i < multipliers.size and multipliers[i] == 0:
            clearance = min(clearance, room)
    for k in range(count):
        i = active[k]
        excess = max(excess, abs(level[i] - bounds[k, 0]))
        clearance, multipliers[i] = min(clearance, abs(weights[k, 0]) * gram[k, k]), -weights[k, 0]
    return correction[0], excess, clearance


@kernel
def first_move(base: Floats, law: Floats, start: Floats, correction: Floats, box: Floats) -> Floats:
    """``base + law @ (start, the first corrections)``, with rounding clipped off at the input bounds."""
    move = np.empty(base.size)
    for i in range(base.size):
        total = base[i]
        for j in range(start.size):
            total += law[i, j] * start[j]
        for j in range(min(base.size, correction.size)):
            total += law[i, start.size + j] * correction[j]
        move[i] = min(max(total, box[0, i]), box[1, i])
    return move


@kernel
def shifted(multipliers: Floats, later: Indices) -> Indices:
    """DAQP's flags for the active set one step on, given each constraint's twin in the next step."""
    sense = np.zeros(later.size, np.int32)
    for i in range(later.size):
        if later[i] >= 0 and multipliers[later[i]] != 0:
            sense[i] = ACTIVE if multipliers[later[i]] > 0 else ACTIVE + AT_LOWER
    return sense
