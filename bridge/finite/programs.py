"""The primal and the dual linear program of an MDP, in cvxpy."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from bridge.core.arrays import Floats
from bridge.core.child import in_child_process
from bridge.core.monitor import Monitor
from bridge.finite.table import Table

BRIEF_SECONDS, MOST_BRIEF_ENTRIES = 2.0, 1_000_000  # a longer or larger solve goes where Ctrl-C can stop it
# Presolve calls some long chains infeasible.
ATTEMPTS = {"presolve": "on"}, {"presolve": "off"}, {"presolve": "off", "solver": "ipm"}
HIGHS_OPTIONS = {
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,  # HiGHS drops smaller coefficients, and accepts no lower setting
}


def solve_program(table: Table, discount: float, monitor: Monitor, *, dual: bool, average: bool = False) -> Floats:
    """The optimal values or, for the ``average`` reward of a communicating table, relative values.

    The primal minimises the sum of the values (or the gain), subject to V(s) >= Q(s, a) for every pair. The dual
    maximises the reward of a flow that starts once in each state (or is stationary). Its prices are the values.
    """
    flow, reward, scale = _coefficients(table, discount, average)
    weights = np.append(np.zeros(table.n_states), 1) if average else np.ones(table.n_states)
    status, value = run_attempts(monitor, flow.nnz, _run_program, dual, flow, reward, weights)
    if value is None:
        monitor.fail(f"HiGHS ended with the status {status!r}", "The program is too ill-conditioned: use method='pi'.")
    return scale * value[: table.n_states]


def run_attempts(monitor: Monitor, entries: int, run: Callable[..., tuple[str, Any]], *program: Any) -> tuple[str, Any]:
    """Call ``run(*program, options, seconds)`` with one set of options after another, until it has an answer."""
    for attempt in ATTEMPTS:
        status, found = "user_limit", None
        if entries <= MOST_BRIEF_ENTRIES:
            status, found = run(*program, attempt, min(BRIEF_SECONDS, monitor.seconds_left))
        if status == "user_limit":
            monitor.enforce_time_limit()
            status, found = in_child_process(monitor, run, *program, attempt, np.inf)
        if found is not None:
            break
    return status, found


def run_highs(problem: Any, attempt: dict[str, str], seconds: float) -> str:
    """Return cvxpy's status. `Problem.solve` would warn about, or raise on, some that the caller handles."""
    data, chain, inverse = problem.get_problem_data("HIGHS")
    options = {"highs_options": HIGHS_OPTIONS | attempt | {"time_limit": seconds}}
    solution = chain.invert(chain.solve_via_data(problem, data, solver_opts=options), inverse)
    if solution.status == "optimal":
        problem.unpack(solution)
    return solution.status


def _coefficients(table: Table, discount: float, average: bool) -> tuple[sparse.csr_array, Floats, float]:
    """The matrix of V(s) - discount E[V'] by pair, the rewards scaled to order 1, and their scale."""
    state = table.pair_state
    best = np.maximum.reduceat(table.reward, table.first_pair[:-1])
    if discount < 1:
        # No future can make up for a lower reward. Leaving it out keeps a huge penalty from setting the scale.
        kept = np.flatnonzero(table.reward >= best[state] - 2 * np.ptp(best) / (1 - discount))
        reward, scale = table.reward[kept], float(abs(best).max()) or 1.0
    else:
        kept, sizes = np.arange(table.n_pairs), abs(table.reward[table.reward != 0])
        scale = max(float(abs(best).max()), float(sizes.min())) if len(sizes) else 1.0
        reward = np.maximum(table.reward, -1e9 * scale)
    rows = table.select(kept.astype(np.uint32))
    if discount == 1 and not average:  # an absorbing state is the end, so nothing follows it
        ends = (np.diff(rows.indptr) == 1) & (rows.columns[rows.indptr[:-1]] == state) & (reward == 0)
        rows.data[rows.indptr[:-1][ends]] = 0
    owner = sparse.csr_array((np.ones(len(kept)), state[kept], np.arange(len(kept) + 1)), (len(kept), table.n_states))
    flow = owner - discount * rows.matrix(table.n_states)
    if average:
        flow = sparse.hstack([flow, sparse.csr_array(np.ones((len(kept), 1)))], format="csr")
    return flow, reward / scale, scale


def _run_program(
    dual: bool, flow: sparse.csr_array, reward: Floats, weights: Floats, attempt: dict[str, str], seconds: float
) -> tuple[str, Floats | None]:
    """Return cvxpy's status and, if that is optimal, the values."""
    import cvxpy as cp

    if dual:
        occupancy = cp.Variable(len(reward), nonneg=True)
        problem = cp.Problem(cp.Maximize(reward @ occupancy), [balance := flow.T @ occupancy == weights])
    else:
        value = cp.Variable(len(weights))
        problem = cp.Problem(cp.Minimize(weights @ value), [flow @ value >= reward])
    if (status := run_highs(problem, attempt, seconds)) != cp.OPTIMAL:
        return status, None
    return status, np.reshape(balance.dual_value if dual else value.value, -1)
