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
from bridge.finite.direct import SMALL
from bridge.finite.escalation import COMPENSATION, Escalation, Level
from bridge.finite.evaluation import InexactEvaluation
from bridge.finite.host import HostSweeper
from bridge.finite.programs import solve_program
from bridge.finite.stalls import StallWatch
from bridge.finite.sweeper import Sweep, Sweeper
from bridge.finite.table import Table

WIDEST_LEAK, USUAL_LEAK, LEAST_LEAK = 1e-3, 1e-9, 1e-15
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

    @property
    def policy_changed(self) -> bool:
        return self.sweep.changed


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
    operator: UndiscountedBellman, value: Floats, monitor: Monitor, exact: bool = False, started: bool = False
) -> Residual:
    table, has_end = operator.sweeper.table, operator.terminal is not None
    # Policies that never end are cheaper to evaluate with a larger leak, and a poor start has many.
    well_started = has_end and (started or value.any() or table.reward.min() >= 0)
    solver = Escalation(operator.sweeper.selection, 1 - (USUAL_LEAK if well_started else WIDEST_LEAK), monitor)
    if has_end and table.n_states > SMALL:  # everything flows towards the end
        solver.level, solver.compensations = Level.ALONG_FLOW, (0.0, COMPENSATION)
    evaluation = InexactEvaluation(operator.sweeper, solver, terminal=operator.terminal, exact=exact)
    last_span, stuck = math.inf, 0

    def evaluate(backup: Residual) -> Floats:
        nonlocal last_span, stuck
        span, leak = backup.sweep.high - backup.sweep.low, 1 - solver.discount
        stuck = 0 if backup.sweep.changed or span < last_span / 2 else stuck + 1
        if stuck:  # the chain is slower than the leak
            leak = max(leak / 100, LEAST_LEAK)
        elif span > last_span / 10:
            leak = max(leak / 3, min(leak, 1e-6))
        operator.stuck, last_span, solver.discount = stuck > MOST_STUCK, span, 1 - leak
        solver.deepest_cut = 100 * leak  # the leak itself leaves more of the residual than that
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
