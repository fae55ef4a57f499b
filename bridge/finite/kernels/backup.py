"""Kernels of the Bellman backup. Rewards are always maximised here."""

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats, Indices, Singles
from bridge.core.jit import AHEAD, exact_kernel, inline, kernel, portable_kernel, prefetch, unsigned


def row_expectation(first: int, last: int, stride: int, columns: Indices, data: Floats, value: Floats) -> float:
    """The expected next value. Plain Python, so that the CPU and the GPU compile the same function."""
    total = np.float64(0)
    k = first
    while k < last:
        total += data[k] * value[columns[k]]
        k += stride
    return total


_strided = inline(row_expectation)


@inline
def expectation(first: int, last: int, columns: Indices, data: Floats, value: Floats) -> float:
    return _strided(unsigned(first), unsigned(last), unsigned(1), columns, data, value)


@exact_kernel
def sweep(
    start: int,
    stop: int,
    first_pair: Indices,
    starts: Indices,
    stops: Indices,
    columns: Indices,
    data: Floats,
    reward: Floats,
    discount: float,
    value: Floats,
    tie: float,
    incumbents: Indices,
    held: bool,
    held_indptr: Indices,
    held_columns: Indices,
    held_data: Floats,
    gaps: Singles,
    image: Floats,
    policy: Indices,
) -> tuple[float, float, float, float, int]:
    """Back up a span of states. Return the ranges of the residual and the image, and the policy's changes.

    A pair whose entry in ``gaps`` is positive provably trails another of its state, and is not computed.
    The others' gaps are renewed. The incumbent stays unless it is beaten by more than ``tie``. If ``held``, the
    incumbents' rows are read from a copy of their own.
    """
    low = least = np.inf
    high = most = -np.inf
    changes = 0
    for state in range(unsigned(start), unsigned(stop)):
        if discount != 0 and not held and state + unsigned(2 * AHEAD) < unsigned(stop):
            later, soon = incumbents[state + unsigned(2 * AHEAD)], starts[incumbents[state + unsigned(AHEAD)]]
            prefetch(starts, later)
            prefetch(reward, later)
            prefetch(columns, soon)
            prefetch(data, soon)
            prefetch(data, soon + 8)
        incumbent = choice = unsigned(incumbents[state])
        best = reward[incumbent]
        if held:
            first, last = held_indptr[state], held_indptr[state + unsigned(1)]
            best += discount * expectation(first, last, held_columns, held_data, value)
        elif discount != 0:
            best += discount * expectation(starts[incumbent], stops[incumbent], columns, data, value)
        to_beat, gaps[incumbent] = best + tie, 1
        for pair in range(unsigned(first_pair[state]), unsigned(first_pair[state + unsigned(1)])):
            if not gaps[pair] > 0:
                q = reward[pair]
                if discount != 0:
                    q += discount * expectation(starts[pair], stops[pair], columns, data, value)
                gaps[pair] = (best - q) - 16 * ROUNDOFF * abs(best)
                choice = pair if q > best else choice
                best = max(best, q)
        choice, gaps[incumbent] = choice if best > to_beat else incumbent, 0
        changes += choice != incumbent
        image[state], policy[state] = best, choice
        low, high = min(low, best - value[state]), max(high, best - value[state])
        least, most = min(least, best), max(most, best)
    return low, high, least, most, changes


@portable_kernel
def sweep_all(
    start: int,
    stop: int,
    first_pair: Indices,
    starts: Indices,
    stops: Indices,
    columns: Indices,
    data: Floats,
    reward: Floats,
    discount: float,
    value: Floats,
    tie: float,
    incumbents: Indices,
    image: Floats,
    policy: Indices,
) -> tuple[float, float, float, float, int]:
    """`sweep` with every pair computed, for rows so short that tracking their gaps would cost more."""
    low = least = np.inf
    high = most = -np.inf
    changes = 0
    for state in range(unsigned(start), unsigned(stop)):
        incumbent = choice = unsigned(incumbents[state])
        best = kept = -np.inf
        for pair in range(unsigned(first_pair[state]), unsigned(first_pair[state + unsigned(1)])):
            q = reward[pair] + discount * expectation(starts[pair], stops[pair], columns, data, value)
            choice, kept = pair if q > best else choice, q if pair == incumbent else kept
            best = max(best, q)
        choice = choice if best > kept + tie else incumbent
        changes += choice != incumbent
        image[state], policy[state] = best, choice
        low, high = min(low, best - value[state]), max(high, best - value[state])
        least, most = min(least, best), max(most, best)
    return low, high, least, most, changes


@portable_kernel
def back_up_in_turn(
    start: int,
    stop: int,
    backwards: bool,
    first_pair: Indices,
    starts: Indices,
    stops: Indices,
    columns: Indices,
    data: Floats,
    reward: Floats,
    discount: float,
    offset: float,
    value: Floats,
    image: Floats,
    count: int,
) -> None:
    """Back up a span of states with rewards less ``offset``, ``count`` times, swapping value and image each time.

    If the two are the same array, these are Gauss-Seidel sweeps.
    """
    for _ in range(count):
        for turn in range(start, stop):
            state = unsigned(value.size - 1 - turn if backwards else turn)
            best = -np.inf
            for pair in range(unsigned(first_pair[state]), unsigned(first_pair[state + unsigned(1)])):
                q = reward[pair] + discount * expectation(starts[pair], stops[pair], columns, data, value)
                best = max(best, q)
            image[state] = best - offset
        value, image = image, value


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
    count: int,
) -> tuple[float, float]:
    """Sweep a fixed policy ``count`` times, in residual form. Return the range of the last residual."""
    low = high = 0.0
    for _ in range(count):
        low, high = np.inf, -np.inf
        for state in range(unsigned(start), unsigned(stop)):
            entry = discount * expectation(indptr[state], indptr[state + unsigned(1)], columns, data, residual)
            next_residual[state] = entry
            solution[state] += entry
            low, high = min(low, entry), max(high, entry)
        residual, next_residual = next_residual, residual
    return low, high
