"""Kernels that choose which state to back up next."""

import heapq

import numpy as np

from bridge.core.arrays import Floats, Indices, Singles
from bridge.core.jit import kernel, signed
from bridge.finite.kernels.backup import expectation


@kernel
def best_pair(
    state: int,
    first_pair: Indices,
    starts: Indices,
    stops: Indices,
    columns: Indices,
    data: Floats,
    reward: Floats,
    discount: float,
    value: Floats,
    nudge: float,
) -> tuple[float, int]:
    """The best Q value and its pair, with each Q value moved by ``nudge`` times the size of its terms."""
    best, choice = -np.inf, 0
    for pair in range(first_pair[state], first_pair[state + 1]):
        q = reward[pair] + discount * expectation(starts[pair], stops[pair], columns, data, value)
        terms = abs(reward[pair])
        for k in range(starts[pair], stops[pair] if nudge else starts[pair]):
            terms += data[k] * abs(value[columns[k]])
        q += nudge * terms
        if q > best:
            best, choice = q, signed(pair)
    return best, choice


@kernel
def prioritise(
    first_pair: Indices,
    starts: Indices,
    stops: Indices,
    columns: Indices,
    data: Floats,
    reward: Floats,
    discount: float,
    owner: Indices,
    first_arrival: Indices,
    arriving: Indices,
    chance: Singles,
    value: Floats,
    priority: Floats,
    threshold: float,
    budget: int,
) -> None:
    """Make up to ``budget`` backups, each of the state whose successors have moved most since its last one."""
    heap = [(-priority[state], state) for state in range(value.size)]
    queued = priority.copy()
    heapq.heapify(heap)
    while heap and budget and -heap[0][0] > threshold:
        urgency, state = heapq.heappop(heap)
        if -urgency == queued[state]:
            best, _ = best_pair(state, first_pair, starts, stops, columns, data, reward, discount, value, 0.0)
            move, value[state], budget = abs(best - value[state]), best, budget - 1
            priority[state] = queued[state] = 0
            for k in range(first_arrival[state], first_arrival[state + 1]):
                other = signed(owner[arriving[k]])
                priority[other] += discount * chance[k] * move
                if priority[other] > max(threshold, 2 * queued[other]):  # queued again only if it has doubled
                    queued[other] = priority[other]
                    heapq.heappush(heap, (-priority[other], other))


@kernel
def run_trials(
    first_pair: Indices,
    starts: Indices,
    stops: Indices,
    columns: Indices,
    data: Floats,
    reward: Floats,
    discount: float,
    origins: Indices,
    lower: Floats,
    upper: Floats,
    policy: Indices,
    nudge: float,
    rounding: float,
    enough: float,
    random: Floats,
    path: Indices,
) -> bool:
    """Bounded RTDP, until ``random`` is used up. Return whether any bound moved.

    A trial follows the best action under ``upper`` to a successor drawn by its share of the gap, and then backs up
    its path in reverse. Each backup is moved outwards by ``nudge`` and ``rounding``, so the bounds stay bounds.
    """
    drawn, moved = 0, False
    while drawn < random.size:
        state = origins[0]
        for origin in origins:
            state = origin if upper[origin] - lower[origin] > upper[state] - lower[state] else state
        gap, length, drawn = upper[state] - lower[state], 0, drawn + origins.size // 16
        if gap <= enough:
            return True
        while drawn < random.size and length < path.size:
            path[length], length, drawn = state, length + 1, drawn + 1
            best, pair = best_pair(state, first_pair, starts, stops, columns, data, reward, discount, upper, nudge)
            if best + rounding < upper[state]:
                upper[state], moved = best + rounding, True
            ahead = 0.0
            for k in range(starts[pair], stops[pair]):
                ahead += data[k] * (upper[columns[k]] - lower[columns[k]])
            if ahead * discount**length <= gap / 10:
                break
            ahead *= random[drawn - 1]
            for k in range(starts[pair], stops[pair]):
                state = columns[k]
                if (ahead := ahead - data[k] * (upper[state] - lower[state])) < 0:
                    break
        for state in path[:length][::-1]:
            best, _ = best_pair(state, first_pair, starts, stops, columns, data, reward, discount, upper, nudge)
            if best + rounding < upper[state]:
                upper[state], moved = best + rounding, True
            best, pair = best_pair(state, first_pair, starts, stops, columns, data, reward, discount, lower, -nudge)
            if best - rounding > lower[state]:
                lower[state], policy[state], moved = best - rounding, pair, True
    return moved
