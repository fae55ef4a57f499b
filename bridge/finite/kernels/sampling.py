"""Kernels that draw from a table."""

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.jit import inline, kernel


@inline
def pick(chances: Floats, first: int, last: int, luck: float) -> int:
    """The entry, of those from ``first`` up to ``last``, on which a uniform number falls."""
    entry = np.int64(first)
    while entry < np.int64(last) - 1:
        luck -= chances[entry]
        if luck < 0:
            break
        entry += 1
    return entry  # type: ignore[return-value]


@kernel
def run_chain(
    indptr: Indices,
    columns: Indices,
    data: Floats,
    payoffs: Floats,
    discount: float,
    luck: Floats,
    states: Indices,
    totals: Floats,
) -> None:
    """Move each of the ``states`` on, a step for each column of ``luck``, and add the rows of
    ``payoffs`` to ``totals``.
    """
    for run in range(states.size):
        state, weight = states[run], 1.0
        for step in range(luck.shape[1]):
            for row in range(payoffs.shape[1]):
                totals[run, row] += weight * payoffs[state, row]
            state = columns[pick(data, indptr[state], indptr[state + 1], luck[run, step])]
            weight *= discount
        states[run] = state
