"""The linear programs of a constrained MDP, in cvxpy."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bridge.constrained.flows import Flow, Space
from bridge.core.arrays import Floats
from bridge.finite.programs import run_attempts, run_highs


class Coefficients(NamedTuple):
    """Maximise ``payoffs[0] @ x`` over ``x >= 0`` with ``balance @ x == supply`` and ``payoffs[1:] @ x <= limits``."""

    balance: sparse.csr_array
    supply: Floats
    payoffs: Floats
    limits: Floats


class Program:
    """The occupancy program, with each row of payoffs in a unit of its own."""

    def __init__(self, space: Space) -> None:
        self.space, sides = space, space.problem.sides
        balance, supply, self.pairs = space.balance()
        payoffs = np.pad(sides.matrix @ space.payoffs, ((0, 0), (0, space.offsets[-1])))[:, self.pairs]
        self.units = np.array([_unit(row) for row in payoffs])
        scaled = (payoffs / self.units[:, None]).clip(-1e9, 1e9)
        self.coefficients = Coefficients(balance, supply, scaled, sides.limits / self.units[1:])

    def solve(self, dual: bool) -> tuple[Flow, Floats] | str:
        """The flow and the prices, or else HiGHS's status."""
        status, found = run_attempts(self.space.monitor, self.coefficients.balance.nnz, _run, dual, self.coefficients)
        return status if found is None else (self.flow_of(found[0]), found[1].clip(0) * self.units[0] / self.units[1:])

    def flow_of(self, variables: Floats) -> Flow:
        return Flow(*np.bincount(self.pairs, variables.clip(0), 2 * self.space.offsets[-1]).reshape(2, -1))


def occupancy_form(coefficients: Coefficients) -> tuple[Any, Any, Any, list[Any]]:
    """The variable, the objective, the budgets' constraint if there are any, and all the constraints."""
    import cvxpy as cp

    balance, supply, payoffs, limits = coefficients
    flow = cp.Variable(balance.shape[1], nonneg=True, name="occupancy")
    budgets = payoffs[1:] @ flow <= limits if len(limits) else None
    return flow, payoffs[0] @ flow, budgets, [balance @ flow == supply, *([] if budgets is None else [budgets])]


def _run(dual: bool, coefficients: Coefficients, attempt: dict[str, str], seconds: float) -> tuple[str, Any]:
    import cvxpy as cp

    balance, supply, payoffs, limits = coefficients
    if not dual:
        flow, objective, budgets, constraints = occupancy_form(coefficients)
        status = run_highs(cp.Problem(cp.Maximize(objective), constraints), attempt, seconds)
        prices = np.zeros(0) if budgets is None or status != cp.OPTIMAL else np.reshape(budgets.dual_value, -1)
        return status, (flow.value, prices) if status == cp.OPTIMAL else None
    value, prices = cp.Variable(len(supply)), cp.Variable(len(limits) + 1, nonneg=True)  # one spare, so there is one
    covered = balance.T @ value + np.pad(payoffs[1:], ((0, 1), (0, 0))).T @ prices >= payoffs[0]
    status = run_highs(
        cp.Problem(cp.Minimize(supply @ value + np.append(limits, 1) @ prices), [covered]), attempt, seconds
    )
    return status, (np.reshape(covered.dual_value, -1), prices.value[:-1]) if status == cp.OPTIMAL else None


def _unit(row: Iterable[float]) -> float:
    """A typical size, which a few huge penalties do not set."""
    sizes = abs(np.asarray(row))
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
