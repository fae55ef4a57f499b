"""A quick attempt at a total reward, for models whose cycles are few or short-lived, as in protocols.

It needs no other graph analysis. If every backup lowers one vector, then every cycle loses and that vector is above
the optimum. If a policy's backup raises another, then the policy ends and is worth at least that.
"""

import numpy as np

from bridge.core.arrays import Indices
from bridge.core.threads import MOST_WORK
from bridge.finite.bellman import DEFAULT_RELATIVE_TOLERANCE
from bridge.finite.kernels.graph import number_components
from bridge.finite.kernels.topological import bracket_in_order
from bridge.finite.table import Table
from bridge.finite.undiscounted.shortest_path import GUESSED_STEPS, Answer, between

MOST_TRANSITIONS = MOST_WORK // 20  # so that one call stays short


def solve_in_order(table: Table, goal: Indices, tol: float | None) -> Answer | None:
    if table.n_transitions > MOST_TRANSITIONS or table.row_of is not None:
        return None
    size = table.n_states
    numbers, terminal = np.zeros((8, size), np.int64), np.zeros(size, bool)
    terminal[goal] = True
    number_components(*table.structure[:4], np.ones(table.n_pairs, bool), numbers)
    # Rounding must stay within a quarter of the margin.
    least_margin = max((tol or 0.0) / GUESSED_STEPS, 8 * table.rounding(5e-324, 0.0), 1e-300)
    relative_margin = max(
        8 * (table.rounding(1.0, 1.0) - table.reward_error),
        0.0 if tol else DEFAULT_RELATIVE_TOLERANCE / GUESSED_STEPS / 2,
    )
    lower, upper, policy = np.zeros(size), np.zeros(size), table.first_pair[:-1].copy()
    graph, margins = (terminal, numbers[1], numbers[0]), (least_margin, relative_margin)
    arguments = *table.structure, table.reward, *graph, *margins, lower, upper, policy
    if not bracket_in_order(*arguments):
        return None
    return between(0.0, lower, upper, policy)
