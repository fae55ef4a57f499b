"""The kernel that solves a stochastic shortest path one strongly connected component at a time."""

import numpy as np

from bridge.core.arrays import Flags, Floats, Indices
from bridge.core.jit import inline, kernel, unsigned
from bridge.finite.kernels.backup import expectation

SWEEPS_GRANTED, SWEEPS_EARNED = 30, 150  # for each state of the table, and for each that has been reached
WINDOW = 8  # sweeps over which a component's contraction is measured
STEADY = 0.05


@kernel
def bracket_in_order(
    first_pair: Indices,
    starts: Indices,
    stops: Indices,
    columns: Indices,
    data: Floats,
    reward: Floats,
    terminal: Flags,
    order: Indices,
    component: Indices,
    least_margin: float,
    relative_margin: float,
    lower: Floats,
    upper: Floats,
    policy: Indices,
) -> bool:
    """Gauss-Seidel sweeps of ``upper`` with a margin on every step, and of ``lower`` with the margin off.

    A component is done when a sweep moves nothing by more than half the margin: every residual is then within that
    too. Give up, returning False, once that would take longer than policy iteration.
    """
    step, size, solved_size = np.empty(order.size), 0.0, 0.0
    width, begin, budget = 0.0, 0, SWEEPS_GRANTED * order.size
    while begin < order.size:
        end, head = begin + 1, unsigned(order[begin])
        while end < order.size and component[order[end]] == component[head]:
            end += 1
        looping, budget = end > begin + 1, budget + SWEEPS_EARNED * (end - begin)
        for k in range(starts[first_pair[head]], stops[first_pair[head + unsigned(1)] - unsigned(1)]):
            looping |= columns[k] == head
        if end > begin + 1 and not terminal[head]:
            _start_low(first_pair, starts, stops, columns, reward, order[begin:end], lower)
        for side in range(0 if terminal[head] else 2):
            value, sign, sweeps, earlier = upper if side else lower, 2.0 * side - 1, 0, np.inf
            last_moved, last_ratio = np.inf, 0.0
            for place in range(begin, end if side else begin):
                upper[order[place]] = lower[order[place]] + width
            while True:
                margin, moved, size = max(least_margin, 2 * relative_margin * size), 0.0, solved_size
                for place in range(unsigned(begin), unsigned(end)):
                    state, best, choice = unsigned(order[place]), -np.inf, unsigned(0)
                    for pair in range(unsigned(first_pair[state]), unsigned(first_pair[state + unsigned(1)])):
                        q = reward[pair] + expectation(starts[pair], stops[pair], columns, data, value)
                        choice, best = pair if q > best else choice, max(best, q)
                    step[place] = best + sign * margin - value[state]
                    moved, size = max(moved, abs(step[place])), max(size, abs(best))
                    value[state], policy[state] = best + sign * margin, policy[state] if side else choice
                sweeps, budget = sweeps + 1, budget - (end - begin)
                if margin >= relative_margin * size and (moved <= margin / 2 or not looping):
                    break
                if budget < 0 or not size < 1e300:
                    return False
                if sweeps % WINDOW == 0 and sweeps * (end - begin) > order.size:
                    rate = np.log(earlier / moved) / WINDOW
                    if not np.log(2 * moved / margin) * (end - begin) < rate * budget:
                        return False
                earlier, ratio = moved if sweeps % WINDOW == 0 else earlier, moved / last_moved
                if abs(ratio - last_ratio) < STEADY * (1 - ratio) * ratio:  # so sum the geometric series (Aitken)
                    for place in range(begin, end):
                        value[order[place]] += step[place] * ratio / (1 - ratio)
                    moved = np.inf
                last_moved, last_ratio = moved, ratio
            solved_size = size
        width, begin = upper[head] - lower[head], end
    return True


@inline
def _start_low(
    first_pair: Indices,
    starts: Indices,
    stops: Indices,
    columns: Indices,
    reward: Floats,
    members: Indices,
    value: Floats,
) -> None:
    """From above, each cycle looks best until its costs have been counted up. From below, the ways out lead at once."""
    least = cost = 0.0
    for state in members:
        for pair in range(first_pair[state], first_pair[state + 1]):
            cost = min(cost, reward[pair])
            for k in range(starts[pair], stops[pair]):
                least = min(least, value[columns[k]])
    for state in members:
        value[state] = least + cost * members.size
