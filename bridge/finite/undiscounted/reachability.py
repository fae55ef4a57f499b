"""The best probability of reaching some states while avoiding others."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from bridge.core.arrays import Flags, Floats, first_true
from bridge.core.errors import ModelError
from bridge.core.monitor import Monitor, Settings
from bridge.finite.graph import EndComponents
from bridge.finite.mdp import MDP
from bridge.finite.options import read_goal
from bridge.finite.queries import require_mdp
from bridge.finite.results import Solution
from bridge.finite.undiscounted.quotient import STOP, merge
from bridge.finite.undiscounted.solvers import accepted
from bridge.finite.undiscounted.total import optimal_total


@dataclass(frozen=True, eq=False, repr=False)
class Reachability(Solution):
    """``value`` and ``q`` are probabilities of success, and ``policy`` attains them."""

    decided: Flags

    def _q(self, t: int) -> Floats:
        table = self.mdp.table
        state = table.pair_state
        return self.mdp.sign * np.where(self.decided[state], self.value[state], table.expectations(self.value))

    def _columns(self, states: list[int]) -> dict[str, list[str]]:
        labels, value, action = super()._columns(states).items()
        return dict([labels, ("probability", value[1]), action])


def reach_probability(
    mdp: MDP,
    target: Iterable[Hashable],
    avoid: Iterable[Hashable] = (),
    *,
    minimise: bool = False,
    tol: float | None = None,
    time_limit: float | None = None,
) -> Reachability:
    """The greatest probability, over all policies, of ever reaching ``target`` before any state in ``avoid``.

    Only the model's transitions are used. With ``minimise`` it is the least probability.
    """
    require_mdp(mdp)
    if mdp.at(0) is not mdp:
        raise ModelError("reach_probability needs transitions that do not vary in time. Pass one stage, mdp.at(t).")
    won, lost = (np.isin(np.arange(mdp.n_states), read_goal(part, mdp.state_labels)) for part in (target, avoid))
    if (place := first_true(won & lost)) is not None:
        raise ModelError(f"The {mdp.state_labels.describe(place[0])} is in both target and avoid. Remove it from one.")
    # The targets become one node, whose only move pays 1 and ends the episode.
    table, sign, nowhere = mdp.table, -1.0 if minimise else 1.0, np.zeros(mdp.table.n_pairs, bool)
    free_moves = replace(table, reward=np.zeros(table.n_pairs), reward_error=0.0)
    targets = EndComponents(np.where(won, 0, -1), nowhere, int(won.any()))
    quotient = merge(free_moves, ~won[table.pair_state], lost, targets, np.full(targets.total, sign))
    with Monitor("ipi", Settings(tol, time_limit=time_limit)) as monitor:
        answer = optimal_total(quotient.table, None, None, monitor)
        chosen = quotient.source[answer.policy][quotient.node]
        policy = mdp.actions_of(np.where(chosen == STOP, table.first_pair[:-1], chosen))
        value = np.where(won, 1.0, (sign * answer.value[quotient.node]).clip(0, 1) + 0.0)
        common = mdp, value, answer.error, monitor.method, monitor.history
        return accepted(Reachability(*common, policy, answer.policy_loss, won | lost), monitor)
