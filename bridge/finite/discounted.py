"""The iterative methods for discounted MDPs: the core's loops, with different evaluation steps."""

import math
from collections.abc import Callable

import numpy as np

from bridge.core.arrays import Floats, as_count, on_host
from bridge.core.iteration import policy_iteration, value_iteration
from bridge.core.monitor import Monitor
from bridge.finite.bellman import Certified, DiscountedBellman
from bridge.finite.direct import solve_directly
from bridge.finite.escalation import Escalation, Level
from bridge.finite.host import relax
from bridge.finite.sweeper import require_representable

# Maps a backup, its residual and that residual's span to the step from the value to its greedy policy's.
Correction = Callable[[Certified, Floats, float], Floats]

MOST_SWEEPS = 10_000
FORCING = 0.1  # the share of the Bellman residual that an inexact evaluation may leave
MOST_RELAXED_ACTIONS = 8  # beyond this, Gauss-Seidel sweeps cost more than the improvements that they save
RELAXED_ROWS = 32  # rows per state that Gauss-Seidel may read in each direction, between two evaluations


def by_value_iteration(operator: DiscountedBellman, value: Floats, monitor: Monitor) -> Certified:
    return value_iteration(operator, value, monitor, operator.sweeper.repeat)


def by_modified_policy_iteration(
    operator: DiscountedBellman, value: Floats, monitor: Monitor, sweeps: int | None = None
) -> Certified:
    """Follow each backup with at most ``sweeps`` sweeps of its policy: by default, more while that stays."""
    sweeper = operator.sweeper
    count = sweeper.usual_policy_sweeps if sweeps is None else as_count(sweeps, "sweeps", least=1)

    def correct(backup: Certified, residual: Floats, span: float) -> Floats:
        nonlocal count
        target, solution = backup.useful_span / 2, residual.copy()
        if sweeps is None and (backup.sweep.changed or monitor.iterations == 1):
            count, target = sweeper.usual_policy_sweeps, max(target, FORCING**2 * span)
        elif sweeps is None:
            count = min(2 * count, MOST_SWEEPS)
        for left in sweeper.policy_sweeps(backup.sweep.policy, residual, solution, count):
            if left <= target or monitor.out_of_time():
                break
        return solution

    return policy_iteration(operator, value, lambda backup: _evaluate(backup, correct)[0], monitor)


def by_policy_iteration(operator: DiscountedBellman, value: Floats, monitor: Monitor) -> Certified:
    """Howard's method. Each policy is evaluated to the level of rounding, by whichever solver suits it."""
    solver, table = _solver(operator, monitor), operator.sweeper.table

    def correct(backup: Certified, residual: Floats, span: float) -> Floats:
        target = min(backup.sweep.rounding, backup.useful_span) / 2
        return solver.solve(table.rows_of(backup.sweep.policy), residual, span, target)

    return policy_iteration(operator, value, lambda backup: _evaluate(backup, correct)[0], monitor)


def by_factorisation(operator: DiscountedBellman, value: Floats, monitor: Monitor) -> Certified:
    table, discount = operator.sweeper.table, operator.sweeper.discount

    def correct(backup: Certified, residual: Floats, _: float) -> Floats:
        return solve_directly(table.select(backup.sweep.policy), discount, residual, monitor)

    return policy_iteration(operator, value, lambda backup: _evaluate(backup, correct)[0], monitor)


def by_inexact_policy_iteration(
    operator: DiscountedBellman, value: Floats, monitor: Monitor, highest: Level = Level.DIRECT
) -> Certified:
    return policy_iteration(operator, value, _InexactEvaluation(operator, _solver(operator, monitor, highest)), monitor)


class _InexactEvaluation:
    """Evaluates each policy only as far as the next improvement can use."""

    def __init__(self, operator: DiscountedBellman, solver: Escalation) -> None:
        self.sweeper, self.solver = operator.sweeper, solver
        self.actions = self.sweeper.table.n_pairs / self.sweeper.table.n_states
        # With many actions a backup costs many evaluation steps, so evaluating further is cheap.
        self.forcing = min(FORCING, 30 / self.actions**2)
        self.most_relaxations = int(RELAXED_ROWS / self.actions) if self.actions <= MOST_RELAXED_ACTIONS else 0
        self.calls = self.idle = self.relaxations = 0
        self.least_span = self.last_span = math.inf

    def __call__(self, backup: Certified) -> Floats:
        self.calls += 1
        value, offset = _evaluate(backup, self._correct)
        # A residual that outlives its policy's evaluation means that good news travels one state per
        # improvement. Gauss-Seidel sweeps carry it much further.
        span = backup.sweep.high - backup.sweep.low
        if span > self.last_span / 2 and self.solver.level != Level.SWEEPS:
            self.relaxations = min(2 * self.relaxations + 1, self.most_relaxations)
        else:
            self.relaxations //= 2
        self.last_span = span if self.calls > 1 else math.inf
        relax(self.sweeper.table, self.sweeper.discount, value, offset, self.relaxations)
        return value

    def _correct(self, backup: Certified, residual: Floats, span: float) -> Floats:
        # Inexact steps can cycle and exact ones cannot. So the accuracy asked for never falls back, and
        # rises while there is no progress. The first residuals are exempt: they only show the rewards.
        if self.calls > 2:
            self.least_span, self.idle = (min(self.least_span, span), 0 if span < self.least_span else self.idle + 1)
        final = self.actions == 1 or (not backup.sweep.changed and self.calls > 1)
        target = 0 if final else min(span, self.least_span) * self.forcing * 0.5 ** max(0, self.idle - 2)
        rough = self.calls == 1 and not final
        return self.solver.solve(
            self.sweeper.table.rows_of(backup.sweep.policy),
            residual,
            span,
            max(target, backup.useful_span / 2),
            rough=rough,
        )


def _solver(operator: DiscountedBellman, monitor: Monitor, highest: Level = Level.DIRECT) -> Escalation:
    return Escalation(operator.sweeper.table.rows, operator.sweeper.discount, monitor, highest)


def _evaluate(backup: Certified, correct: Correction) -> tuple[Floats, float]:
    """The greedy policy's value up to a constant, and the constant residual that it has as a result.

    The bounds ignore a constant. So the residual's median is left unsolved, which spares the solver its
    slowest mode, and the value is centred on zero, where it rounds least.
    """
    sweep = backup.sweep
    residual = sweep.image - sweep.source
    sample = np.sort(on_host(residual[:: len(residual) // 100 + 1]))
    offset = float(sample[len(sample) // 2])
    residual -= offset
    value = correct(backup, residual, sweep.high - sweep.low)
    value += sweep.source
    centre = float(value.max() + value.min()) / 2
    require_representable(abs(centre))
    value -= centre
    return value, offset + backup.leak * centre
