"""Where a policy spends its time when there is no discount."""

import numpy as np
from scipy import sparse

from bridge.core.arrays import ROUNDOFF, Flags, Floats
from bridge.core.monitor import Monitor
from bridge.finite.escalation import Escalation
from bridge.finite.graph import Graph
from bridge.finite.rows import Rows
from bridge.finite.selection import Inflow
from bridge.finite.table import Table
from bridge.finite.undiscounted.iteration import LEAST_LEAK, USUAL_LEAK
from bridge.finite.undiscounted.walks import longest_walk

MOST_ROUNDS = 60
MOST_STEPS = 1e9


def visits_and_limit(chain: Table, start: Floats, monitor: Monitor) -> tuple[Floats, Floats]:
    """Each state's expected visits, infinite where the chain may settle, and its long-run share of the time."""
    classes, matrix = Graph(chain).end_components(np.ones(chain.n_pairs, bool)).of_state, chain.matrix()
    recurrent = classes >= 0
    visits = _balance(matrix, ~recurrent, start * ~recurrent, np.zeros(len(start)), monitor)
    mass = np.bincount(classes[recurrent], (start + visits @ matrix)[recurrent])
    limit = _balance(matrix, recurrent, np.zeros(len(start)), recurrent / recurrent.sum(), monitor)
    limit[recurrent] *= (mass / mass.sum() / np.bincount(classes[recurrent], limit[recurrent]))[classes[recurrent]]
    # A residual of the size of rounding is amplified by the time that it takes to reach each class's busiest state.
    by_share = np.flatnonzero(recurrent)[np.argsort(-limit[recurrent], kind="stable")]
    busiest = np.isin(np.arange(len(start)), by_share[np.unique(classes[by_share], return_index=True)[1]])
    if not longest_walk(chain, busiest, monitor) <= MOST_STEPS:
        monitor.fail(
            f"the chain takes over {MOST_STEPS:g} steps to mix or to end, too many for float64", "Use a discount."
        )
    visits[recurrent] = np.where(mass[classes[recurrent]] > 0, np.inf, 0)
    return visits, limit


def _balance(matrix: sparse.csr_array, among: Flags, source: Floats, flow: Floats, monitor: Monitor) -> Floats:
    """Solve x = source + P'x on some states, from ``flow``, by corrections under a discount a hair below 1."""
    only = sparse.diags_array(1.0 * among)
    solver = Escalation(Inflow(Rows.of((only @ matrix @ only).tocsr().sorted_indices())), 1 - USUAL_LEAK, monitor)
    inflow, everyone = solver.selection.source.matrix(len(flow)), np.arange(len(flow), dtype=np.uint32)
    terms, last = np.diff(inflow.indptr) + np.diff(matrix.indptr) + 8, np.inf
    for _ in range(MOST_ROUNDS):
        residual = source + inflow @ flow - flow
        if (error := float(abs(residual).sum())) <= ROUNDOFF * float(terms @ flow):
            return flow
        if error > last / 2:
            solver.discount = 1 - max((1 - solver.discount) / 100, LEAST_LEAK)
        span, last = float(np.ptp(residual)), error
        flow = np.maximum(flow + solver.solve(everyone, residual, span, 1e-8 * span), 0) * among
    monitor.fail(f"the flow is still out of balance by {error:.3g}", "The chain mixes too slowly: use a discount.")
