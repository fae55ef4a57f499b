"""`crosscheck`, and the routes of each kind of problem."""

from functools import partial

import numpy as np
from scipy import linalg

from bridge.api.calls import solve
from bridge.checks.comparison import Answer, Routes, Skip, compare
from bridge.checks.report import Report
from bridge.core.arrays import ROUNDOFF, Floats
from bridge.core.errors import ConvergenceError, ModelError
from bridge.finite.mdp import MDP
from bridge.linear.lq import LQ

MOST_LP_STATES, MOST_LP_TRANSITIONS = 5_000, 1_000_000
LEAST_SCIPY_ERROR, MOST_SCIPY_ERROR = 1e-10, 1e-5  # relative


def crosscheck(problem: MDP | LQ, *, tol: float | None = None, time_limit: float | None = 30.0) -> Report:
    """Solve a problem by independent routes, and compare every pair of answers.

    An MDP goes through value iteration, policy iteration and both linear programs. An LQ goes through value
    iteration, policy iteration, doubling and SciPy's Riccati solver. Each route is solved to
    ``tol``. One that needs more than ``time_limit`` seconds, or is too large to try, is shown as skipped.
    """
    if not isinstance(problem, MDP | LQ):
        raise ModelError(f"crosscheck takes a bridge.MDP or bridge.LQ, but was given a {type(problem).__name__}.")
    if problem.horizon is not None:
        raise ModelError("A finite horizon has only one route, so there is nothing to compare. Drop horizon=.")
    if isinstance(problem, MDP):
        rows = compare(_mdp_routes(problem, tol, time_limit), _largest_gap, "proved bounds")
    else:
        rows = compare(
            _lq_routes(problem, tol, time_limit), lambda first, second: _norm(first - second), "error estimates"
        )
    return Report(repr(problem), rows)


def _mdp_routes(mdp: MDP, tol: float | None, time_limit: float | None) -> Routes:
    def by(method: str) -> Answer:
        if "lp" in method and (mdp.n_states > MOST_LP_STATES or mdp.table.n_transitions > MOST_LP_TRANSITIONS):
            raise Skip(f"too large: over {MOST_LP_STATES:,} states or {MOST_LP_TRANSITIONS:,} transitions")
        solution = solve(mdp, method, tol, time_limit=time_limit)
        return Answer(getattr(solution, "gain", solution.value), solution.error_bound)

    return {method: partial(by, method) for method in ("vi", "pi", "lp", "dual-lp")}


def _lq_routes(lq: LQ, tol: float | None, time_limit: float | None) -> Routes:
    def by(method: str) -> Answer:
        solution = solve(lq, method, tol, time_limit=time_limit)
        return Answer(solution.P, 10 * solution.error_estimate * (_norm(solution.P) + ROUNDOFF * _norm(lq.Q)))

    return {method: partial(by, method) for method in ("vi", "pi", "doubling")} | {"scipy": partial(_by_scipy, lq)}


def _by_scipy(lq: LQ) -> Answer:
    """SciPy states no error, so its residual has to, within limits."""
    try:
        solution = solve(lq, "schur", tol=1.0, refine=False)
    except ConvergenceError as error:
        if (solution := error.best) is None:
            raise Skip(f"SciPy gave no usable answer: {error}") from None
    noise = 1e-13 * (_norm(lq.Q) + _norm(1 / lq.equation().form_unit))
    share = min(5 * solution.error_estimate, MOST_SCIPY_ERROR) + LEAST_SCIPY_ERROR
    return Answer(solution.P, share * _norm(solution.P) + noise)


def _largest_gap(first: Floats, second: Floats) -> float:
    """Equal infinities have no gap."""
    return float(abs(np.subtract(first, second, out=np.zeros_like(first), where=first != second)).max())


def _norm(matrix: Floats) -> float:
    return float(linalg.norm(matrix.ravel(), check_finite=False))
