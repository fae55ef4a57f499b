"""`crosscheck`, and the routes of each kind of problem."""

from functools import partial

import numpy as np
from scipy import linalg

from bridge.api.calls import solve
from bridge.checks.comparison import Answer, Routes, Skip, compare
from bridge.checks.report import Report
from bridge.core.arrays import Floats
from bridge.core.errors import ModelError
from bridge.finite.mdp import MDP
from bridge.linear.lq import LQ

MOST_LP_STATES, MOST_LP_TRANSITIONS = 5_000, 1_000_000
SCIPY_ALLOWANCE = 1e-8  # SciPy states no error, so this relative one is granted to it


def crosscheck(problem: MDP | LQ, *, tol: float | None = None, time_limit: float | None = 30.0) -> Report:
    """Solve a problem by independent routes, and compare every pair of answers.

    An MDP goes through value iteration, policy iteration and both linear programs. An LQ goes through value
    iteration, policy iteration, doubling and ``scipy.linalg.solve_discrete_are``. Each route is solved to
    ``tol``. One that needs more than ``time_limit`` seconds, or is too large to try, is shown as skipped.
    """
    if not isinstance(problem, MDP | LQ):
        raise ModelError(f"crosscheck takes a bridge.MDP or bridge.LQ, but was given a {type(problem).__name__}.")
    if problem.horizon is not None:
        raise ModelError("A finite horizon has only one route, so there is nothing to compare. Drop horizon=.")
    if isinstance(problem, MDP):
        rows = compare(_mdp_routes(problem, tol, time_limit), _largest_gap, "proved bounds")
    else:
        rows = compare(_lq_routes(problem, tol, time_limit), _relative_gap, "error estimates")
    return Report(repr(problem), rows)


def _mdp_routes(mdp: MDP, tol: float | None, time_limit: float | None) -> Routes:
    def by(method: str) -> Answer:
        if "lp" in method and (mdp.n_states > MOST_LP_STATES or mdp.table.n_transitions > MOST_LP_TRANSITIONS):
            raise Skip(f"too large: over {MOST_LP_STATES:,} states or {MOST_LP_TRANSITIONS:,} transitions")
        solution = solve(mdp, method, tol, time_limit=time_limit)
        return Answer(solution.value, solution.error_bound)

    return {method: partial(by, method) for method in ("vi", "pi", "lp", "dual-lp")}


def _lq_routes(lq: LQ, tol: float | None, time_limit: float | None) -> Routes:
    def by(method: str) -> Answer:
        solution = solve(lq, method, tol, time_limit=time_limit)
        return Answer(solution.P, 10 * solution.error_estimate)  # an estimate is never ten times too small

    def by_scipy() -> Answer:
        root = lq.discount**0.5
        try:
            return Answer(linalg.solve_discrete_are(root * lq.A, root * lq.B, lq.Q, lq.R, s=lq.N), SCIPY_ALLOWANCE)
        except ValueError as error:
            raise np.linalg.LinAlgError(error) from None

    return {method: partial(by, method) for method in ("vi", "pi", "doubling")} | {"scipy": by_scipy}


def _largest_gap(first: Floats, second: Floats) -> float:
    return float(abs(first - second).max())


def _relative_gap(first: Floats, second: Floats) -> float:
    size = max(np.linalg.norm(first), np.linalg.norm(second))
    return float(np.linalg.norm(first - second) / size) if size else 0.0
