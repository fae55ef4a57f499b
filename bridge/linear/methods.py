"""The methods for the algebraic Riccati equation. Each returns its last backup, in balanced units."""

from collections.abc import Callable
from contextlib import suppress
from itertools import chain

import numpy as np
from scipy import linalg

from bridge.core.arrays import Floats
from bridge.core.child import in_child_process
from bridge.core.errors import ModelError
from bridge.core.iteration import policy_iteration, value_iteration
from bridge.core.monitor import Monitor
from bridge.core.quiet import quietly
from bridge.linear.equation import Equation
from bridge.linear.modes import require_boundary_seen, require_stabilisable
from bridge.linear.riccati import (
    NewtonOperator,
    RiccatiBackup,
    RiccatiOperator,
    UnstableError,
    measured_error,
    newton_step,
)
from bridge.linear.stage import NoMinimumError, Stage

Method = Callable[..., RiccatiBackup]

MOST_VALUE_ITERATIONS = 100_000
BRIEF_PROGRAM, LARGEST_PROGRAM = 40, 100  # states and inputs. Time grows as their sixth power
BREAKDOWNS = UnstableError, NoMinimumError, np.linalg.LinAlgError


def by_doubling(equation: Equation, start: Floats | None, monitor: Monitor) -> RiccatiBackup:
    """Doubling, refined by Newton's method. Where that breaks down, policy iteration has the last word."""
    for attempt in range(3 if start is None else 0):
        # The last terminal cost is of the size that unstable modes give P, if the inputs are dear.
        terminal = float(attempt) if attempt < 2 else 1 / _reach(equation.stage).max()
        try:
            for P in equation.doublings(terminal):  # noqa: B007
                monitor.enforce_time_limit()
            return by_newton(equation, P, monitor)
        except BREAKDOWNS:
            continue
    return by_policy_iteration(equation, start, monitor)


def by_value_iteration(equation: Equation, start: Floats | None, monitor: Monitor) -> RiccatiBackup:
    """From zero, value iteration can settle on a solution that does not stabilise. From above it cannot."""
    above = _cost_of_some_stabilising_gain(equation, start)
    monitor.limit_by_default(MOST_VALUE_ITERATIONS, "The closed loop is too slow for it: use method='auto'.")
    return value_iteration(RiccatiOperator(equation, monitor.settings.tol), above, monitor)


def by_policy_iteration(equation: Equation, start: Floats | None, monitor: Monitor) -> RiccatiBackup:
    """Hewer's method, or in continuous time Kleinman's. Both are Newton's."""
    return by_newton(equation, _cost_of_some_stabilising_gain(equation, start), monitor)


def by_newton(equation: Equation, P: Floats, monitor: Monitor, K: Floats | None = None) -> RiccatiBackup:
    return policy_iteration(NewtonOperator(equation, monitor.settings.tol, K), P, lambda backup: backup.image, monitor)


def by_schur(equation: Equation, _: None, monitor: Monitor, refine: bool = True) -> RiccatiBackup:
    """SciPy's ordered QZ decomposition, on the balanced problem."""
    A, B, Q, R, N = equation.stage if equation.continuous else equation.in_steps()
    try:
        with quietly():  # the answer is judged by its residual
            if equation.continuous:
                equation.stage.without_inputs(continuous=True)
                P = linalg.solve_continuous_are(A - equation.discount / 2 * np.eye(len(A)), B, Q, R, s=N)
            else:
                P = linalg.solve_discrete_are(A, B, Q, R, s=N)
    except NoMinimumError:
        raise
    except ValueError as error:
        raise UnstableError(f"SciPy says: {error}") from None
    return _finished(equation, np.ascontiguousarray(P), monitor, refine)


def by_program(equation: Equation, _: None, monitor: Monitor, refine: bool = True) -> RiccatiBackup:
    """The largest P that no input can beat: the primal linear program, on quadratic forms."""
    if (size := sum(equation.stage.B.shape)) > LARGEST_PROGRAM:
        raise ModelError(
            f"Method 'sdp' takes at most {LARGEST_PROGRAM} states and inputs together, but this problem has {size}. "
            "Use method='auto'."
        )
    _require_solvable(equation)
    problem = equation.stage, equation.continuous, equation.discount
    status, P = _run_program(*problem) if size <= BRIEF_PROGRAM else in_child_process(monitor, _run_program, *problem)
    if P is None:
        raise UnstableError(f"Clarabel ended with the status {status!r}")
    return _finished(equation, P, monitor, refine)


def _run_program(stage: Stage, continuous: bool, discount: float) -> tuple[str, Floats | None]:
    import cvxpy as cp

    P, state = cp.Variable(stage.A.shape, symmetric=True), np.eye(*stage.dynamics.shape)
    advantage = stage.q_matrix(P, continuous, discount) - (0 if continuous else state.T @ P @ state)
    problem = cp.Problem(cp.Maximize(cp.trace(P)), [advantage >> 0])
    with quietly(), suppress(cp.SolverError):
        problem.solve(cp.CLARABEL)
    return problem.status or "solver_error", None if P.value is None else np.ascontiguousarray(P.value)


def _finished(equation: Equation, P: Floats, monitor: Monitor, refine: bool) -> RiccatiBackup:
    if refine:
        return by_newton(equation, P, monitor)
    monitor.record(backup := RiccatiBackup(P, measured_error(equation, P), True))
    return backup


def _reach(stage: Stage) -> Floats:
    """The squared size of each input's effect."""
    return np.where(stage.B.any(axis=0), (stage.B**2).sum(axis=0).clip(1e-300), 1.0)


def _require_solvable(equation: Equation) -> None:
    require_stabilisable(equation)
    require_boundary_seen(equation)


def _cost_of_some_stabilising_gain(equation: Equation, start: Floats | None) -> Floats:
    """Try the warm start's gain, no feedback, and then the gains of a unit cost over ever longer horizons."""
    _require_solvable(equation)
    n, m = equation.stage.B.shape
    gains = [np.zeros((m, n))]
    if start is not None:
        with suppress(NoMinimumError):
            gains.insert(0, equation.gain(start))
    unit = equation.with_stage(
        equation.stage._replace(Q=np.eye(n), R=np.diag(_reach(equation.stage).clip(max=1)), N=np.zeros((n, m)))
    )
    for K in chain(gains, map(unit.gain, unit.doublings(every=True))):
        if equation.margin(equation.poles(K)).min() > (1e-6 if not K.any() else 1e-14):
            cost = equation.accumulate(K, equation.stage.cost_under(K))
            if cost is not None and (step := newton_step(equation, cost, K)) is not None:
                return cost + step
    raise UnstableError
