"""Backing states up one at a time: evaluation steps for the core's loop, with or without a discount.

Each takes the last ordinary backup, which is what proves the bound, and returns the next value.
"""

from collections.abc import Callable
from typing import Any

from bridge.core.arrays import Floats
from bridge.core.iteration import policy_iteration
from bridge.core.monitor import Monitor
from bridge.core.threads import MOST_WORK
from bridge.finite.evaluation import Judged
from bridge.finite.graph import Graph
from bridge.finite.host import relax
from bridge.finite.kernels.asynchronous import prioritise
from bridge.finite.sweeper import Sweeper


def by_gauss_seidel(operator: Any, value: Floats, monitor: Monitor) -> Any:
    """Sweep in place, forwards and back."""
    table, discount = operator.sweeper.table, operator.sweeper.discount

    def relaxed(backup: Judged) -> Floats:
        count = min(1 + monitor.iterations // 20, 1 + MOST_WORK // table.n_transitions)
        relax(table, discount, value := backup.sweep.image.copy(), 0.0, count)
        return value

    return policy_iteration(operator, value, relaxed, monitor)


def by_prioritised_sweeping(operator: Any, value: Floats, monitor: Monitor) -> Any:
    """Back up the states whose successors have moved most (Moore and Atkeson)."""
    return policy_iteration(operator, value, _prioritised(operator.sweeper), monitor)


def _prioritised(sweeper: Sweeper) -> Callable[[Judged], Floats]:
    table = sweeper.table
    model = *table.structure, table.reward, sweeper.discount, *Graph(table).arrivals
    budget = max(1, min(4 * table.n_states + 10_000, MOST_WORK // 20 * table.n_states // table.n_transitions))

    def step(backup: Judged) -> Floats:
        sweep = backup.sweep
        value, priority = sweep.image.copy(), abs(sweep.image - sweep.source)
        arguments = *model, value, priority, (sweep.high - sweep.low) / 100, budget
        prioritise(*arguments)
        return value

    return step
