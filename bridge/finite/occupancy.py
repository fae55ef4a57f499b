"""How often a policy takes each state-action pair."""

from typing import Any

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats
from bridge.core.errors import ModelError
from bridge.core.monitor import Monitor, Settings
from bridge.finite.escalation import Escalation
from bridge.finite.mdp import MDP
from bridge.finite.options import read_distribution
from bridge.finite.policies import Policy, follow, read_policy, read_schedule
from bridge.finite.queries import require_mdp
from bridge.finite.rows import Rows

ACCURACY = 1e-11  # of the total
MOST_ROUNDS = 100


def occupancy(mdp: MDP, policy: Any, *, initial: Any = None, per_pair: bool = False) -> Floats:
    """The expected discounted number of visits to each state and action, as (S, A). It is not normalised.

    The chain starts from ``initial``, by default ``mdp.initial``. Visits end at a goal. With ``per_pair`` the
    result has one number for each of ``mdp.pairs`` instead.
    """
    require_mdp(mdp)
    start = mdp.initial if initial is None else read_distribution(initial, "initial", mdp.state_labels)
    if start is None:
        raise ModelError("Occupancy depends on where the chain starts. Give initial= here or to the MDP.")
    if mdp.horizon is None:
        chosen = read_policy(mdp, policy)
        with Monitor("occupancy", Settings()) as monitor:
            visits = _state_visits(follow(mdp.table, chosen).rows, mdp.discount, start, monitor) @ chosen
    else:
        visits = _visits_within_horizon(mdp, read_schedule(mdp, policy), start)
    visits[mdp.table.first_pair[mdp.goal_indices]] = 0
    result: Floats = visits if per_pair else mdp.spread(visits, 0.0)
    return result


def _state_visits(rows: Rows, discount: float, start: Floats, monitor: Monitor) -> Floats:
    """Solve x = start + discount P'x. The residual's absolute sum bounds the error as a share of the total."""
    size = rows.n_rows
    inflow = rows.matrix(size).T.tocsr()
    solver, everyone = Escalation(Rows.of(inflow), discount, monitor), np.arange(size, dtype=np.uint32)
    terms = np.diff(inflow.indptr) + np.diff(rows.indptr).max() + 8
    visits = start / (1 - discount)
    for _ in range(MOST_ROUNDS):
        residual = start + discount * (inflow @ visits) - visits
        error, span = float(abs(residual).sum()), float(np.ptp(residual))
        if error <= max(ACCURACY, 2 * ROUNDOFF * float(terms @ visits)) or not span:
            return visits
        visits = np.maximum(visits + solver.solve(everyone, residual, span, span * ACCURACY / error / 10), 0)
        visits /= visits.sum() * (1 - discount)
    monitor.fail(f"the flow is still out of balance by {error:.3g}", "Lower the discount.")


def _visits_within_horizon(mdp: MDP, schedule: list[Policy], start: Floats) -> Floats:
    transitions, visits = mdp.table.matrix(), np.zeros(mdp.table.n_pairs)
    for policy in schedule:
        taken = start @ policy
        visits += taken
        start = mdp.discount * (taken @ transitions)
    return visits
