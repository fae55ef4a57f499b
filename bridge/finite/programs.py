"""The primal and the dual linear program of a discounted MDP, in cvxpy."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bridge.core.arrays import Floats
from bridge.core.background import interruptibly
from bridge.core.monitor import Monitor
from bridge.finite.bellman import Certified, DiscountedBellman
from bridge.finite.table import Table

HIGHS_OPTIONS = {
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,  # HiGHS drops smaller coefficients, and accepts no lower setting
}


def by_primal_program(operator: DiscountedBellman, _: Floats, monitor: Monitor) -> Certified:
    """Minimise the sum of the values, subject to V(s) >= Q(s, a) for every pair."""
    import cvxpy as cp

    flow, reward, scale = _coefficients(operator.sweeper.table, operator.sweeper.discount)
    value = cp.Variable(flow.shape[1])
    _run(cp.Problem(cp.Minimize(cp.sum(value)), [flow @ value >= reward]), monitor)
    return _certify(operator, scale * value.value, monitor)


def by_dual_program(operator: DiscountedBellman, _: Floats, monitor: Monitor) -> Certified:
    """Maximise the reward of an occupancy measure that starts once in each state. The prices are the values."""
    import cvxpy as cp

    flow, reward, scale = _coefficients(operator.sweeper.table, operator.sweeper.discount)
    occupancy = cp.Variable(flow.shape[0], nonneg=True)
    balance = flow.T @ occupancy == 1
    _run(cp.Problem(cp.Maximize(reward @ occupancy), [balance]), monitor)
    return _certify(operator, scale * balance.dual_value, monitor)


def _coefficients(table: Table, discount: float) -> tuple[sparse.csr_array, Floats, float]:
    """The matrix of V(s) - discount E[V'] by pair, the rewards scaled to order 1, and their scale."""
    state = table.pair_state
    best = np.maximum.reduceat(table.reward, table.first_pair[:-1])
    scale = float(abs(best).max()) or 1.0
    # No future can make up for a reward this low. Leaving it out keeps a huge penalty from setting the scale.
    kept = np.flatnonzero(table.reward >= best[state] - 2 * np.ptp(best) / (1 - discount))
    owner = sparse.csr_array(
        (np.ones(len(kept)), state[kept], np.arange(len(kept) + 1)), (len(kept), table.n_states)
    )
    return owner - discount * table.rows.matrix(table.n_states)[kept], table.reward[kept] / scale, scale


def _run(problem: Any, monitor: Monitor) -> None:
    import cvxpy as cp

    status = None
    for algorithm in ("choose", "ipm"):
        options = HIGHS_OPTIONS | {"solver": algorithm, "time_limit": monitor.seconds_left + 1}
        data, chain, inverse = problem.get_problem_data(cp.HIGHS)
        raw = interruptibly(
            partial(chain.solve_via_data, problem, data, solver_opts={"highs_options": options}), monitor
        )
        solution = chain.invert(raw, inverse)
        if (status := solution.status) == cp.OPTIMAL:
            problem.unpack(solution)
            return
    monitor.fail(
        f"HiGHS ended with the status {status!r}",
        "The program is too ill-conditioned for it: use method='pi'.",
    )


def _certify(operator: DiscountedBellman, value: Floats, monitor: Monitor) -> Certified:
    """The solver's word proves nothing, so one backup bounds its answer and gives the policy."""
    backup = operator.backup(np.array(value, float).reshape(-1))
    monitor.record(backup)
    return backup
