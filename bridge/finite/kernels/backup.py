"""Kernels of the Bellman backup. Rewards are always maximised here."""

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats, Indices
from bridge.finite.kernels.jit import AHEAD, inline, kernel, prefetch, unsigned


def row_expectation(row: int, indptr: Indices, columns: Indices, data: Floats, value: Floats) -> float:
    """The expected next value. Plain Python, so that the CPU and the GPU compile the same function."""
    total = np.float64(0)
    for k in range(indptr[row], indptr[row + np.uint32(1)]):
        total += data[k] * value[columns[k]]
    return total


expectation = inline(row_expectation)


@kernel
def sweep(
    start: int,
    stop: int,
    first_pair: Indices,
    indptr: Indices,
    columns: Indices,
    data: Floats,
    reward: Floats,
    discount: float,
    value: Floats,
    tie: float,
    incumbents: Indices,
    gaps: Floats,
    image: Floats,
    policy: Indices,
) -> tuple[float, float, float, float, int]:
    """Back up a span of states. Return the ranges of the residual and the image, and the policy's changes.

    A pair whose entry in ``gaps`` is positive provably trails another of its state, and is not computed.
    The others' gaps are renewed. The incumbent stays unless it is beaten by more than ``tie``.
    """
    low = least = np.inf
    high = most = -np.inf
    changes = 0
    for state in range(unsigned(start), unsigned(stop)):
        if state + unsigned(2 * AHEAD) < unsigned(stop):
            prefetch(indptr, incumbents[state + unsigned(2 * AHEAD)])
            soon = incumbents[state + unsigned(AHEAD)]
            prefetch(reward, soon)
            prefetch(columns, indptr[soon])
            prefetch(data, indptr[soon])
            prefetch(data, indptr[soon] + 8)
        incumbent = choice = unsigned(incumbents[state])
        best = reward[incumbent]
        if discount != 0:
            best += discount * expectation(incumbent, indptr, columns, data, value)
        to_beat, gaps[incumbent] = best + tie, 1
        for pair in range(unsigned(first_pair[state]), unsigned(first_pair[state + unsigned(1)])):
            if gaps[pair] <= 0:
                q = reward[pair]
                if discount != 0:
                    q += discount * expectation(pair, indptr, columns, data, value)
                gaps[pair] = (best - q) - 16 * ROUNDOFF * abs(best)
                choice = pair if q > best else choice
                best = max(best, q)
        choice, gaps[incumbent] = incumbent if best <= to_beat else choice, 0
        changes += choice != incumbent
        image[state], policy[state] = best, choice
        low, high = min(low, best - value[state]), max(high, best - value[state])
        least, most = min(least, best), max(most, best)
    return low, high, least, most, changes


@kernel
def close_gaps(
    value: Floats,
    previous: Floats,
    first_pair: Indices,
    reach: Indices,
    shift: int,
    margin: float,
    gaps: Floats,
    moves: Floats,
) -> float:
    """Reduce ``gaps`` by as much as the step from ``previous`` to ``value`` can have closed them.

    Two Q values of a state move apart by at most the step's span over the states that it can reach. That
    is taken for blocks of 2**shift states. Return the largest magnitude in ``value``.
    """
    size = 0.0
    for block in range(len(reach)):
        least, most = np.inf, -np.inf
        for state in range(unsigned(block << shift), unsigned(min((block + 1) << shift, value.size))):
            move = value[state] - previous[state]
            least, most, size = min(least, move), max(most, move), max(size, abs(value[state]))
        moves[0, block], moves[1, block] = least, most
    # Gaps are in single precision, so everything is rounded against them by more than that can err.
    shrink, ceiling = np.float32(1 - 2.0**-21), np.float32(1e38)
    for block in range(len(reach)):
        least, most = np.inf, -np.inf
        for other in range(unsigned(reach[block, 0]), unsigned(reach[block, 1] + 1)):
            least, most = min(least, moves[0, other]), max(most, moves[1, other])
        closed = np.float32((most - least + 4 * ROUNDOFF * size + margin) * (1 + 2.0**-21) + 1e-37)
        first, last = first_pair[block << shift], first_pair[min((block + 1) << shift, value.size)]
        for pair in range(unsigned(first), unsigned(last)):
            gaps[pair] = min(gaps[pair], ceiling) * shrink - closed
    return size


@kernel
def measure_reach(
    start: int, stop: int, first_pair: Indices, indptr: Indices, columns: Indices, shift: int, reach: Indices
) -> None:
    """For a span of blocks of states, find the first and last block that each can move to."""
    n_states = first_pair.size - 1
    for block in range(start, stop):
        least, most = n_states, 0
        for pair in range(first_pair[block << shift], first_pair[min((block + 1) << shift, n_states)]):
            least, most = min(least, columns[indptr[pair]]), max(most, columns[indptr[pair + 1] - 1])
            if least >> shift == 0 and most >> shift == reach.shape[0] - 1:
                break
        reach[block, 0], reach[block, 1] = least >> shift, most >> shift


@kernel
def repeat_backups(
    count: int,
    first_pair: Indices,
    indptr: Indices,
    columns: Indices,
    data: Floats,
    reward: Floats,
    discount: float,
    value: Floats,
    spare: Floats,
) -> bool:
    """Back ``value`` up ``count`` times, alternating with ``spare``. Return whether it ends in ``spare``."""
    for _ in range(count):
        for state in range(value.size):
            best = -np.inf
            for pair in range(unsigned(first_pair[state]), unsigned(first_pair[state + 1])):
                best = max(best, reward[pair] + discount * expectation(pair, indptr, columns, data, value))
            spare[state] = best
        value, spare = spare, value
    return count % 2 == 1


@kernel
def gauss_seidel(
    start: int,
    stop: int,
    backwards: bool,
    first_pair: Indices,
    indptr: Indices,
    columns: Indices,
    data: Floats,
    reward: Floats,
    discount: float,
    offset: float,
    value: Floats,
) -> None:
    """Back up a span of states in place, one after another, with every reward reduced by ``offset``."""
    for turn in range(start, stop):
        state = unsigned(value.size - 1 - turn if backwards else turn)
        best = -np.inf
        for pair in range(unsigned(first_pair[state]), unsigned(first_pair[state + unsigned(1)])):
            best = max(best, reward[pair] + discount * expectation(pair, indptr, columns, data, value))
        value[state] = best - offset


@kernel
def propagate(
    start: int,
    stop: int,
    indptr: Indices,
    columns: Indices,
    data: Floats,
    discount: float,
    residual: Floats,
    next_residual: Floats,
    solution: Floats,
) -> tuple[float, float]:
    """One sweep of a fixed policy, in residual form. Return the range of the next residual."""
    low, high = np.inf, -np.inf
    for state in range(unsigned(start), unsigned(stop)):
        entry = discount * expectation(state, indptr, columns, data, residual)
        next_residual[state] = entry
        solution[state] += entry
        low, high = min(low, entry), max(high, entry)
    return low, high
