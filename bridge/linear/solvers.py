"""The methods for an infinite horizon, and the checks that every answer passes."""

import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from typing import Any, NoReturn

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats
from bridge.core.iteration import policy_iteration, value_iteration
from bridge.core.monitor import Monitor
from bridge.linear.doubling import doublings
from bridge.linear.equation import Equation
from bridge.linear.lq import LQ, read_form
from bridge.linear.modes import NEAR_BOUNDARY, require_boundary_seen, require_stabilisable
from bridge.linear.results import LQSolution
from bridge.linear.riccati import NewtonOperator, RiccatiBackup, RiccatiOperator, UnstableError
from bridge.linear.stage import NoMinimumError

Method = Callable[[Equation, Floats | None, Monitor], RiccatiBackup]

USELESS_ERROR = 1e-4  # above this, an answer at the float64 floor is not returned even by default
SUSPICIOUS_SIZE = 1e8  # of a balanced P: it may owe its existence to round-off
MOST_VALUE_ITERATIONS = 100_000
BREAKDOWNS = UnstableError, NoMinimumError, np.linalg.LinAlgError


def solve_riccati(method: Method, lq: LQ, monitor: Monitor, warm_start: Any = None) -> LQSolution:
    def present(backup: RiccatiBackup) -> LQSolution:
        K = equation.gain(backup.answer)
        (P, user_gain), poles = equation.in_user_units(backup.answer, K), equation.poles(K)
        error = backup.error + equation.unseen_error(backup.answer, poles)
        return LQSolution(lq, P, user_gain, poles, error, monitor.method, monitor.history)

    monitor.present = present
    with np.errstate(all="ignore"):  # a diverging iteration is told by its result
        equation = Equation(lq.stage, lq.discount)
        try:
            backup = method(equation, _read_start(equation, warm_start), monitor)
            solution = present(backup)
        except BREAKDOWNS as breakdown:
            _explain(equation, breakdown, monitor)
        # A P that is zero but for round-off has no right digits, and needs none.
        useless = max(USELESS_ERROR, 1e3 * ROUNDOFF * equation.relative(equation.stage.Q, backup.answer))
        doubtful = not solution.error_estimate <= (monitor.settings.tol or useless)
        if doubtful or abs(backup.answer).max() > SUSPICIOUS_SIZE:
            require_stabilisable(equation)
        if doubtful or equation.margin(solution.poles).min() < NEAR_BOUNDARY:
            require_boundary_seen(equation, solution.poles)
    if doubtful:
        monitor.best = backup._replace(error=solution.error_estimate)
        monitor.fail("rounding stopped its progress", "Raise tol." if method is by_doubling else "Try method='auto'.")
    if lq.discount < 1 and (size := abs(solution.poles)).max() > 1 + 1e-8:
        pole = np.real_if_close(solution.poles[size.argmax()]).item()
        warnings.warn(
            f"The discounted optimum leaves the real plant unstable, with a closed-loop pole at {pole:.9g}. "
            "Raise the discount towards 1 to stabilise it.",
            stacklevel=3,
        )
    return solution


def by_value_iteration(equation: Equation, start: Floats | None, monitor: Monitor) -> RiccatiBackup:
    """From zero, value iteration can settle on a solution that does not stabilise. From above it cannot."""
    above = _cost_of_some_stabilising_gain(equation, start)
    monitor.limit_by_default(MOST_VALUE_ITERATIONS, "The closed loop is too slow for it: use method='auto'.")
    return value_iteration(RiccatiOperator(equation, monitor.settings.tol), above, monitor)


def by_policy_iteration(equation: Equation, start: Floats | None, monitor: Monitor) -> RiccatiBackup:
    """Hewer's method, which is Newton's."""
    return _newton(equation, _cost_of_some_stabilising_gain(equation, start), monitor)


def by_doubling(equation: Equation, start: Floats | None, monitor: Monitor) -> RiccatiBackup:
    """Doubling, refined by Newton's method. Where that breaks down, policy iteration has the last word."""
    for terminal in (0.0, 1.0) if start is None else ():
        with suppress(*BREAKDOWNS):
            return _newton(equation, deque(doublings(equation.undiscounted, terminal), maxlen=1)[0], monitor)
    return by_policy_iteration(equation, start, monitor)


def _newton(equation: Equation, value: Floats, monitor: Monitor) -> RiccatiBackup:
    return policy_iteration(
        NewtonOperator(equation, monitor.settings.tol), value, lambda backup: backup.answer, monitor
    )


def _cost_of_some_stabilising_gain(equation: Equation, start: Floats | None) -> Floats:
    """Try the warm start's gain, no feedback, and then the gains of a unit cost over ever longer horizons."""
    require_stabilisable(equation)
    require_boundary_seen(equation)
    n, m = equation.stage.B.shape
    gains = [np.zeros((m, n))]
    if start is not None:
        with suppress(NoMinimumError):
            gains.insert(0, equation.gain(start))
    unit = equation.undiscounted._replace(Q=np.eye(n), R=np.eye(m), N=np.zeros((n, m)))
    for K in chain(gains, map(unit.gain, doublings(unit, 0.0))):
        if equation.margin(equation.poles(K)).min() > 1e-11:
            cost = equation.accumulate(K, equation.undiscounted.cost_under(K))
            if cost is not None:
                return cost
    raise UnstableError


def _read_start(equation: Equation, warm_start: Any) -> Floats | None:
    if warm_start is None:
        return None
    given = warm_start.P if isinstance(warm_start, LQSolution) else warm_start
    return read_form(given, "warm_start", len(equation.form_unit)) * equation.form_unit


def _explain(equation: Equation, breakdown: Exception, monitor: Monitor) -> NoReturn:
    require_stabilisable(equation)
    require_boundary_seen(equation)
    weights = np.linalg.eigvalsh(equation.stage.cost)
    if isinstance(breakdown, NoMinimumError) and weights[0] <= 1e-12 * abs(weights).max():
        raise breakdown
    if weights[0] < -1e-12 * abs(weights).max():
        raise NoMinimumError(
            "The cost has no minimum: [[Q, N], [N', R]] is indefinite, and some stable motion earns without limit. "
            "Make that matrix positive semidefinite."
        ) from None
    monitor.present = None
    monitor.fail(
        "no stabilising solution can be computed in float64",
        "The plant is too close to one that cannot be stabilised, or the cost too close to missing an undamped mode.",
    )
