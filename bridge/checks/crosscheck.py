"""`crosscheck`."""

from collections.abc import Mapping
from typing import Any

from bridge.belief.pomdp import POMDP
from bridge.checks.beliefs import check_pomdp
from bridge.checks.budgets import check_budgets, check_quadratic_budgets
from bridge.checks.comparison import Checks
from bridge.checks.plants import check_plant
from bridge.checks.quadratic import check_lq
from bridge.checks.report import Report
from bridge.checks.tables import check_mdp
from bridge.constrained.plants import ConstrainedPlant
from bridge.constrained.problem import ConstrainedMDP
from bridge.constrained.quadratic import ConstrainedLQ
from bridge.continuous.grid.grid import Grid
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import as_number
from bridge.core.errors import ModelError
from bridge.finite.mdp import MDP
from bridge.linear.lq import LQ


def crosscheck(
    problem: Any,
    *,
    grid: Grid | None = None,
    claims: Mapping[str, Any] | None = None,
    starts: Any = None,
    tol: float | None = None,
    claim_tol: float = 1e-6,
    time_limit: float | None = 30.0,
) -> Report:
    """Solve a problem by every independent route that applies, and compare the answers.

    Parameters
    ----------
    grid
        For a plant, the grid to solve on. For an LQ, optionally the box of the grid routes.
    claims
        Other answers to check, by name: an MDP's values or policy, an LQ's P or K, a constrained MDP's objective or
        policy, or a plant's values at the nodes or as a function of x.
    starts
        For a plant, rows of states at which to compare. By default three are picked.
    tol, time_limit
        For each solve. A route that needs more time, or is too large to try, is shown as skipped.
    claim_tol
        The relative error that a claim may have.
    """
    if not isinstance(claims := {} if claims is None else claims, Mapping):
        raise ModelError("claims must be a dict from names to answers, such as {'mine': V}.")
    if isinstance(problem, ConstrainedPlant):
        raise ModelError("crosscheck has no routes for a ConstrainedPlant. Check its plant, and simulate its solution.")
    if (starts is not None and not isinstance(problem, ControlProblem)) or (
        grid is not None and not isinstance(problem, LQ | ControlProblem)
    ):
        raise ModelError("grid= and starts= are for plants. Leave them out.")
    checks = Checks(tol, time_limit, as_number(claim_tol, "claim_tol"))
    if isinstance(problem, MDP):
        check_mdp(checks, problem, claims)
    elif isinstance(problem, POMDP):
        check_pomdp(checks, problem, claims)
    elif isinstance(problem, LQ):
        check_lq(checks, problem, claims, grid)
    elif isinstance(problem, ControlProblem):
        check_plant(checks, problem, claims, grid, starts)
    elif isinstance(problem, ConstrainedMDP):
        check_budgets(checks, problem, claims)
    elif isinstance(problem, ConstrainedLQ) and not claims:
        check_quadratic_budgets(checks, problem)
    else:
        raise ModelError(f"crosscheck has no routes for a {type(problem).__name__}{' with claims' * bool(claims)}.")
    return checks.report(problem)
