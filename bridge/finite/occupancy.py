"""How often a policy takes each state-action pair."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats
from bridge.core.errors import ModelError
from bridge.core.monitor import Monitor, Settings
from bridge.finite.escalation import Escalation
from bridge.finite.graph import Graph
from bridge.finite.mdp import MDP
from bridge.finite.options import read_distribution
from bridge.finite.policies import Policy, follow, read_policy, read_schedule
from bridge.finite.queries import require_mdp
from bridge.finite.rows import Rows
from bridge.finite.selection import Inflow
from bridge.finite.table import Table
from bridge.finite.undiscounted.visits import visits_and_limit

ACCURACY = 1e-12  # of the total
MOST_ROUNDS = 100


def occupancy(mdp: MDP, policy: Any, *, initial: Any = None, per_pair: bool = False) -> Floats:
    """The expected discounted number of visits to each state and action, as (S, A). It is not normalised.

    The chain starts from ``initial``, by default ``mdp.initial``. Visits end at a goal, and with no discount are
    infinite where the chain may stay for ever. Under ``average=True`` the result is the long-run share of the time.
    With ``per_pair`` it has one number for each of ``mdp.pairs`` instead.
    """
    start = _start(mdp, initial)
    if start is None:
        raise ModelError("Occupancy depends on where the chain starts. Give initial= here or to the MDP.")
    if mdp.horizon is not None:
        return _visits_within_horizon(mdp, read_schedule(mdp, policy), start, per_pair)
    chain = follow(mdp.table, chosen := read_policy(mdp, policy))
    with Monitor("occupancy", Settings()) as monitor:
        if mdp.discount < 1:
            visits = discounted_visits(chain.rows, mdp.discount, start, monitor)
        else:
            visits = visits_and_limit(chain, start, monitor)[mdp.criterion == "average-reward"]
    return _laid_out(mdp, visits @ chosen, per_pair)


def stationary_distribution(mdp: MDP, policy: Any, *, initial: Any = None) -> Floats:
    """The long-run share of the time that a policy spends in each state, as (S,). Periodic chains have one too.

    If the chain has several closed classes it depends on the start: ``initial``, by default ``mdp.initial``.
    """
    start = _start(mdp, initial)
    if mdp.at(0) is not mdp:
        raise ModelError("A model that varies in time has no stationary distribution. Pass one stage, mdp.at(t).")
    chain = follow(mdp.table, read_policy(mdp, policy))
    if start is None:
        if (classes := Graph(chain).end_components(np.ones(chain.n_pairs, bool))).total > 1:
            first, second = (mdp.state_labels.describe((classes.of_state == which).argmax()) for which in (0, 1))
            raise ModelError(
                f"Under this policy, {first} and {second} never reach each other, so the distribution depends on "
                "where the chain starts. Give initial= here or to the MDP."
            )
        start = (classes.of_state == 0) / np.count_nonzero(classes.of_state == 0)
    with Monitor("stationary distribution", Settings()) as monitor:
        return visits_and_limit(chain, start, monitor)[1]


def _start(mdp: MDP, initial: Any) -> Floats | None:
    require_mdp(mdp)
    return mdp.initial if initial is None else read_distribution(initial, "initial", mdp.state_labels)


def _laid_out(mdp: MDP, visits: Floats, per_pair: bool) -> Floats:
    visits[mdp.table.first_pair[mdp.goal_indices]] = 0
    return visits if per_pair else mdp.spread(visits, 0.0)


def discounted_visits(
    rows: Rows, discount: float, start: Floats, monitor: Monitor, guess: Floats | None = None
) -> Floats:
    """Solve x = start + discount P'x. The residual's absolute sum bounds the error as a share of the total."""
    solver, everyone = Escalation(Inflow(rows), discount, monitor), np.arange(rows.n_rows, dtype=np.uint32)
    inflow = solver.selection.source.matrix(rows.n_rows)
    terms = np.diff(inflow.indptr) + np.diff(rows.indptr).max() + 8
    visits = start / (1 - discount) if guess is None else guess
    for _ in range(MOST_ROUNDS):
        residual = start + discount * (inflow @ visits) - visits
        error, span = float(abs(residual).sum()), float(np.ptp(residual))
        if error <= max(ACCURACY, 2 * ROUNDOFF * float(terms @ visits)) or not span:
            return visits
        visits = np.maximum(visits + solver.solve(everyone, residual, span, span * ACCURACY / error / 10), 0)
        visits /= visits.sum() * (1 - discount)
    monitor.fail(f"the flow is still out of balance by {error:.3g}", "Lower the discount.")


def _visits_within_horizon(mdp: MDP, policy_at: Callable[[int], Policy], start: Floats, per_pair: bool) -> Floats:
    assert mdp.horizon is not None
    if per_pair and mdp.at(0) is not mdp:
        raise ModelError("The pairs of a model that varies in time may vary too. Leave per_pair out.")
    visits, matrix = _laid_out(mdp, np.zeros(mdp.table.n_pairs), per_pair), lru_cache(maxsize=1)(Table.matrix)
    for time in range(mdp.horizon):
        taken = start @ policy_at(time)
        start = mdp.discount * (taken @ matrix(mdp.at(time).table))
        visits += _laid_out(mdp.at(time), taken, per_pair)
    return visits
