"""Kernels that track which actions cannot be the best, so that a sweep can pass them by."""

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats, Indices, Singles
from bridge.core.jit import kernel, unsigned


@kernel
def close_gaps(
    value: Floats,
    previous: Floats,
    first_pair: Indices,
    reach: Indices,
    shift: int,
    margin: float,
    crowd: float,
    gaps: Singles,
    moves: Floats,
) -> float:
    """Reduce ``gaps`` by as much as the step from ``previous`` to ``value`` can have closed them.

    Two Q values of a state move apart by at most the step's span over the states that it can reach. That
    is taken for blocks of 2**shift states. Where more than the share ``crowd`` of a block's gaps close, all do.
    Return the largest magnitude in ``value``.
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
        awake = np.uint32(0)
        for pair in range(unsigned(first), unsigned(last)):
            gaps[pair] = min(gaps[pair], ceiling) * shrink - closed
            awake = np.uint32(awake + (gaps[pair] <= 0))
        if awake > crowd * (last - first):
            for pair in range(unsigned(first), unsigned(last)):
                gaps[pair] = 0
    return size


@kernel
def measure_reach(
    start: int,
    stop: int,
    first_pair: Indices,
    starts: Indices,
    stops: Indices,
    columns: Indices,
    shift: int,
    reach: Indices,
) -> None:
    """For a span of blocks of states, find the first and last block that each can move to."""
    n_states = first_pair.size - 1
    for block in range(start, stop):
        least, most = n_states, 0
        for pair in range(first_pair[block << shift], first_pair[min((block + 1) << shift, n_states)]):
            least, most = min(least, columns[starts[pair]]), max(most, columns[stops[pair] - 1])
            if least >> shift == 0 and most >> shift == reach.shape[0] - 1:
                break
        reach[block, 0], reach[block, 1] = least >> shift, most >> shift
