"""Reaching tolerances below the rounding of a plain backup.

A backup rounds in proportion to the values, and the bound multiplies that by 1 / (1 - discount). But
V* - base is the optimal value of the same table with the advantages over ``base`` as its rewards. That is
small, so it can be solved for with little rounding, by the very same method.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bridge.core.arrays import Floats, on_host
from bridge.core.monitor import Monitor
from bridge.core.threads import run_spans
from bridge.finite.bellman import Base, Certified, DiscountedBellman
from bridge.finite.kernels.shaping import shape_rewards
from bridge.finite.sweeper import Sweeper
from bridge.finite.table import Table

Method = Callable[[DiscountedBellman, Floats, Monitor], Certified]

MOST_ROUNDS = 16


def estimate(backup: Certified) -> Floats:
    """The value that ``backup.error`` is about."""
    return on_host(backup.image) + backup.shift + backup.base.value


def solve_to_tolerance(sweeper: Sweeper, method: Method, value: Floats, monitor: Monitor) -> Certified:
    """Run ``method``, and again on the correction for as long as that is needed and helps."""
    table, discount, tol = sweeper.table, sweeper.discount, monitor.settings.tol
    base, last_error = Base(), math.inf
    for completed in range(MOST_ROUNDS):
        operator = DiscountedBellman(sweeper, base, tol, patience=3 << completed)
        backup = method(operator, sweeper.place(value), monitor)
        if backup.error <= backup.tolerance:
            return backup
        if (backup.at_floor and backup.error > last_error / 2) or not sweeper.refinable:
            if tol is not None:
                monitor.fail(
                    "float64 can certify no less for this model", f"Use tol={1.1 * monitor.best.error:.2g} or more."
                )
            best: Certified = monitor.best
            return best
        monitor.enforce_limits()
        centre, last_error = estimate(backup), backup.error
        base = Base(centre, *sweeper.link.extremes(centre))
        if backup.at_floor and max(base.most, -base.least) <= last_error:  # it may be zero, which only zero can prove
            base, last_error = Base(centre := 0 * centre), 2 * last_error
        sweeper = sweeper.on(_shape(table, discount, centre, last_error), backup.sweep.policy)
        value = np.zeros(table.n_states)
    monitor.fail("it stopped making progress", "Try method='pi', or raise tol.")


def advantages_over(table: Table, discount: float, base: Floats) -> tuple[Floats, Floats]:
    """Each pair's advantage over ``base``, and a bound on its error."""
    advantage, error = np.empty(table.n_pairs), np.empty(table.n_pairs)
    model = *table.structure, table.reward, table.width, table.reward_error, discount
    run_spans(shape_rewards, table.spans, *model, base, advantage, error)
    return advantage, error


def _shape(table: Table, discount: float, base: Floats, base_error: float) -> Table:
    """A pair that is provably not optimal is rounded down, which keeps the optimum, so its error does not count."""
    advantage, error = advantages_over(table, discount, base)
    beaten = advantage < -2.01 * base_error - error
    np.subtract(advantage, 2 * error, out=advantage, where=beaten)
    return replace(table, reward=advantage, reward_error=float(error.max(where=~beaten, initial=0)))
