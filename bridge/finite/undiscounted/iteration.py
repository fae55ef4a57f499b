"""The operator with no discount, and the core's loops on it.

The linear system of a policy that never ends is singular. So each evaluation solves for its correction under a
discount a hair below 1. That always has a solution, and repeating it converges to the undiscounted one.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from bridge.core.arrays import Flags, Floats
from bridge.core.iteration import policy_iteration, value_iteration
from bridge.core.monitor import Monitor
from bridge.finite.escalation import Escalation, Level
from bridge.finite.evaluation import InexactEvaluation
from bridge.finite.host import HostSweeper
from bridge.finite.programs import solve_program
from bridge.finite.stalls import StallWatch
from bridge.finite.sweeper import Sweep, Sweeper
from bridge.finite.table import Table

FIRST_LEAK, LEAST_LEAK = 1e-9, 1e-15
MOST_STUCK = 30  # evaluations of one policy that bring no progress


class Residual(NamedTuple):
    """A sweep, with whatever bound its residual alone proves."""

    sweep: Sweep
    error: float
    useful_span: float  # a residual whose span is below this ends the iteration
    settled: bool

    @property
    def image(self) -> Floats:
        return self.sweep.image


# The bound that a sweep proves, and the span of the residual that would be enough.
Judge = Callable[[Sweep], tuple[float, float]]


class UndiscountedBellman:
    """Settles when the residual is small enough for ``judge``, or is rounding.

    The ``terminal`` states are absorbing and worth 0. Without any, values matter only up to a constant.
    """

    def __init__(self, table: Table, judge: Judge, terminal: Flags | None = None) -> None:
        self.sweeper: Sweeper = HostSweeper(table, 1.0)
        self.terminal, self.stuck, self._judge = terminal, False, judge
        self._watch = StallWatch(patience=10)

    def backup(self, value: Floats) -> Residual:
        sweep = self.sweeper.sweep(value)
        error, enough = self._judge(sweep)
        span, noise = sweep.high - sweep.low, 2 * (sweep.rounding + sweep.tie)
        stalled = self.stuck or self._watch.stalled(sweep, 1e3 * noise)
        return Residual(sweep, error, max(enough, noise), span <= max(enough, noise) or stalled)


Method = Callable[[UndiscountedBellman, Floats, Monitor], Residual]


def by_policy_iteration(
    operator: UndiscountedBellman, value: Floats, monitor: Monitor, exact: bool = False, highest: Level = Level.DIRECT
) -> Residual:
    solver = Escalation(operator.sweeper.table.rows, 1 - FIRST_LEAK, monitor, highest)
    evaluation = InexactEvaluation(operator.sweeper, solver, terminal=operator.terminal, exact=exact)
    last_span, stuck = math.inf, 0

    def evaluate(backup: Residual) -> Floats:
        nonlocal last_span, stuck
        span = backup.sweep.high - backup.sweep.low
        if backup.sweep.changed or span < last_span / 2:
            stuck = 0
        else:  # the chain is slower than the leak
            solver.discount, stuck = 1 - max((1 - solver.discount) / 100, LEAST_LEAK), stuck + 1
        operator.stuck, last_span = stuck > MOST_STUCK, span
        return evaluation(backup)

    return policy_iteration(operator, value, evaluate, monitor)


def by_value_iteration(operator: UndiscountedBellman, value: Floats, monitor: Monitor) -> Residual:
    """Without terminal states this is relative value iteration, taking half steps so that periodic chains settle."""
    if operator.terminal is not None:
        return value_iteration(operator, value, monitor, operator.sweeper.repeat)

    def half_step(backup: Residual) -> Floats:
        sweep = backup.sweep
        return (sweep.source + sweep.image - (sweep.least + sweep.most)) / 2

    return policy_iteration(operator, value, half_step, monitor)


def by_program(operator: UndiscountedBellman, _: Floats, monitor: Monitor, dual: bool) -> Residual:
    """The program's values are then polished, since it leaves those of states that are never visited slack."""
    table = operator.sweeper.table
    value = solve_program(table, 1.0, monitor, dual=dual, average=operator.terminal is None)
    if operator.terminal is not None:
        value[operator.terminal] = 0
    return by_policy_iteration(operator, value, monitor, exact=True)
