"""Solving and evaluating with an infinite horizon, and the checks that every answer passes."""

import warnings
from typing import Any, NoReturn

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats
from bridge.core.errors import NoSolutionError
from bridge.core.monitor import Monitor, Settings
from bridge.linear.affine import steady_terms
from bridge.linear.controllers import read_law
from bridge.linear.equation import Equation
from bridge.linear.lq import LQ
from bridge.linear.methods import BREAKDOWNS, Method, by_doubling, by_newton
from bridge.linear.modes import NEAR_BOUNDARY, require_boundary_seen, require_stabilisable, show_pole
from bridge.linear.reading import read_form
from bridge.linear.results import LQEvaluation, LQSolution
from bridge.linear.riccati import RiccatiBackup, UnstableError
from bridge.linear.stage import NoMinimumError, is_indefinite, with_unit_diagonal

USELESS_ERROR = 1e-4  # above this, an answer at the float64 floor is not returned even by default
SUSPICIOUS_SIZE = 1e8  # of a balanced P: it may owe its existence to round-off


def solve_riccati(method: Method, lq: LQ, monitor: Monitor, warm_start: Any = None, **options: Any) -> LQSolution:
    margin = 0.0

    def present(backup: RiccatiBackup) -> LQSolution:
        nonlocal margin
        K = equation.gain(backup.image)
        (P, gain), poles = equation.in_user_units(backup.image, K), equation.poles(K)
        margin = min(map(equation.margin, poles.tolist()))
        error = backup.error + equation.unseen_error(backup.image, margin)
        poles = poles if equation.time_unit == 1 else poles * (1 / equation.time_unit)
        return LQSolution(lq, P, gain, poles, error, monitor.method, monitor.history, steady_terms(lq, P, gain))

    monitor.present, equation = present, lq.equation()
    with np.errstate(all="ignore"):  # a diverging iteration is told by its result
        try:
            start = None if warm_start is None else _read_start(equation, warm_start)
            solution = present(backup := method(equation, start, monitor, **options))
        except BREAKDOWNS as breakdown:
            _explain(equation, breakdown, monitor, is_default=method is by_doubling)
        doubtful = not margin > 0 or not _is_useful(equation, backup.image, solution.error_estimate, monitor)
        if doubtful or margin < 1e-12 or max(backup.image.diagonal().tolist()) > SUSPICIOUS_SIZE:
            require_stabilisable(equation)
        if doubtful or margin < NEAR_BOUNDARY:
            require_boundary_seen(equation, solution.poles * equation.time_unit)
    if doubtful:
        monitor.best = backup._replace(error=solution.error_estimate)
        monitor.fail("rounding stopped its progress", "Raise tol." if method is by_doubling else "Try method='auto'.")
    if (lq.discount < 1 or lq.discount_rate) and solution.stability_margin < -1e-8 / equation.time_unit:
        pole = solution.poles[(abs(solution.poles) if lq.dt else solution.poles.real).argmax()]
        warnings.warn(
            f"The discounted optimum leaves the real plant unstable, with a closed-loop pole at {show_pole(pole)}. "
            f"{'Raise the discount towards 1' if lq.dt else 'Lower the discount rate'} to stabilise it.",
            stacklevel=3,
        )
    return solution


def solve_by_default(lq: LQ) -> LQSolution:
    with Monitor("doubling", Settings()) as monitor:
        return solve_riccati(by_doubling, lq, monitor)


def evaluate_gain(lq: LQ, controller: Any, monitor: Monitor) -> LQEvaluation:
    """Solve the Lyapunov equation, and refine that as a Riccati solution is."""
    (gain, feedforward), equation = read_law(lq, controller), lq.equation()
    K = gain / equation.input_unit[:, None] * equation.state_unit
    with np.errstate(all="ignore"):
        poles = equation.poles(K)
        margins, poles = equation.margin(poles), poles / equation.time_unit
        try:
            if not margins.min() > 4 * ROUNDOFF * lq.n_states:
                raise UnstableError
            backup = by_newton(equation, np.zeros(lq.A.shape), monitor, K)
        except UnstableError:
            raise NoSolutionError(
                f"This gain has no cost matrix: the closed loop has a pole at {show_pole(poles[margins.argmin()])}, "
                "which does not decay. Gains mean u = -Kx, so check the sign, or give the problem a horizon."
            ) from None
    P = equation.in_user_units(backup.image, K)[0]
    error = backup.error + equation.unseen_error(backup.image, margins.min())
    terms = steady_terms(lq, P, gain, feedforward)
    evaluation = LQEvaluation(lq, P, gain, poles, error, monitor.method, monitor.history, terms)
    if not _is_useful(equation, backup.image, error, monitor):
        monitor.best, monitor.present = backup._replace(error=error), lambda _: evaluation
        monitor.fail("rounding stopped its progress", "Raise tol.")
    return evaluation


def _is_useful(equation: Equation, P: Floats, error: float, monitor: Monitor) -> bool:
    """A P that is zero but for round-off has no right digits, and needs none."""
    if monitor.settings.tol:
        return error <= monitor.settings.tol
    return error <= USELESS_ERROR or error <= 1e3 * ROUNDOFF * equation.relative(equation.stage.Q, P)


def _read_start(equation: Equation, warm_start: Any) -> Floats:
    given = warm_start.P if isinstance(warm_start, LQEvaluation) else warm_start
    return read_form(given, "warm_start", len(equation.form_unit)) * equation.form_unit


def _explain(equation: Equation, breakdown: Exception, monitor: Monitor, is_default: bool) -> NoReturn:
    require_stabilisable(equation)
    if equation.continuous:
        equation.stage.without_inputs(continuous=True)  # refuses an R that is not positive definite
    require_boundary_seen(equation)
    weights = np.linalg.eigvalsh(with_unit_diagonal(equation.stage.cost)[0])
    if isinstance(breakdown, NoMinimumError) and weights[0] <= 1e-12 * abs(weights).max():
        raise breakdown
    monitor.present = None
    if not is_default and not is_indefinite(equation.stage.cost):
        monitor.fail(
            f"it found no stabilising solution{f' ({breakdown})' * bool(breakdown.args)}", "Try method='auto'."
        )
    if is_indefinite(equation.stage.cost):
        raise NoMinimumError(
            "The cost has no minimum that a stabilising gain attains: [[Q, N], [N', R]] is indefinite, and some motion "
            "that does not decay costs nothing or earns. Make that matrix positive semidefinite."
        ) from None
    monitor.fail(
        "no stabilising solution can be computed in float64",
        "The plant is too close to one that cannot be stabilised, or the cost too close to missing an undamped mode.",
    )
