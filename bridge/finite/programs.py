"""The primal and the dual linear program of a discounted MDP, in cvxpy."""

import numpy as np
from scipy import sparse

from bridge.core.arrays import Floats
from bridge.core.child import in_child_process
from bridge.core.monitor import Monitor
from bridge.finite.bellman import Certified, DiscountedBellman
from bridge.finite.table import Table

BRIEF_SECONDS, MOST_BRIEF_ENTRIES = 2.0, 1_000_000  # a longer or larger solve goes where Ctrl-C can stop it
HIGHS_OPTIONS = {
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,  # HiGHS drops smaller coefficients, and accepts no lower setting
}


def by_primal_program(operator: DiscountedBellman, _: Floats, monitor: Monitor) -> Certified:
    """Minimise the sum of the values, subject to V(s) >= Q(s, a) for every pair."""
    return _solve(False, operator, monitor)


def by_dual_program(operator: DiscountedBellman, _: Floats, monitor: Monitor) -> Certified:
    """Maximise the reward of an occupancy measure that starts once in each state. The prices are the values."""
    return _solve(True, operator, monitor)


def _solve(dual: bool, operator: DiscountedBellman, monitor: Monitor) -> Certified:
    flow, reward, scale = _coefficients(operator.sweeper.table, operator.sweeper.discount)
    for algorithm in ("choose", "ipm"):
        program = dual, flow, reward, algorithm
        status, value = "user_limit", None
        if flow.nnz <= MOST_BRIEF_ENTRIES:
            status, value = _run_highs(*program, min(BRIEF_SECONDS, monitor.seconds_left))
        if status == "user_limit":
            monitor.enforce_time_limit()
            status, value = in_child_process(monitor, _run_highs, *program, np.inf)
        if value is not None:
            # The solver's word proves nothing, so one backup bounds its answer and gives the policy.
            backup = operator.backup(scale * value)
            monitor.record(backup)
            return backup
    monitor.fail(f"HiGHS ended with the status {status!r}", "The program is too ill-conditioned: use method='pi'.")


def _coefficients(table: Table, discount: float) -> tuple[sparse.csr_array, Floats, float]:
    """The matrix of V(s) - discount E[V'] by pair, the rewards scaled to order 1, and their scale."""
    state = table.pair_state
    best = np.maximum.reduceat(table.reward, table.first_pair[:-1])
    scale = float(abs(best).max()) or 1.0
    # No future can make up for a reward this low. Leaving it out keeps a huge penalty from setting the scale.
    kept = np.flatnonzero(table.reward >= best[state] - 2 * np.ptp(best) / (1 - discount))
    owner = sparse.csr_array((np.ones(len(kept)), state[kept], np.arange(len(kept) + 1)), (len(kept), table.n_states))
    return (
        owner - discount * table.select(kept.astype(np.uint32)).matrix(table.n_states),
        table.reward[kept] / scale,
        scale,
    )


def _run_highs(
    dual: bool, flow: sparse.csr_array, reward: Floats, algorithm: str, seconds: float
) -> tuple[str, Floats | None]:
    """Return cvxpy's status and, if that is optimal, the values."""
    import cvxpy as cp

    if dual:
        occupancy = cp.Variable(len(reward), nonneg=True)
        problem = cp.Problem(cp.Maximize(reward @ occupancy), [balance := flow.T @ occupancy == 1])
    else:
        value = cp.Variable(flow.shape[1])
        problem = cp.Problem(cp.Minimize(cp.sum(value)), [flow @ value >= reward])
    # Problem.solve would warn about, or raise on, statuses that are handled here.
    data, chain, inverse = problem.get_problem_data(cp.HIGHS)
    options = {"highs_options": HIGHS_OPTIONS | {"solver": algorithm, "time_limit": seconds}}
    solution = chain.invert(chain.solve_via_data(problem, data, solver_opts=options), inverse)
    if solution.status != cp.OPTIMAL:
        return solution.status, None
    problem.unpack(solution)
    return solution.status, np.reshape(balance.dual_value if dual else value.value, -1)
