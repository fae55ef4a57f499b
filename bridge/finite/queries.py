"""One step of dynamic programming from any value: backups, Q values and the greedy policy."""

from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.errors import ModelError
from bridge.finite.host import HostSweeper
from bridge.finite.mdp import MDP
from bridge.finite.options import read_per_state
from bridge.finite.policies import follow, read_policy
from bridge.finite.table import Table


def backup(mdp: MDP, value: Any, policy: Any = None, *, t: int = 0) -> Floats:
    """Apply the Bellman operator T to ``value`` once, or, given a policy, that policy's operator.

    Here and in the other one-step calls, ``t`` picks the step of a time-varying model.
    """
    value, stage = read_value(mdp, value), mdp.at(t)
    table = stage.table if policy is None else follow(stage.table, read_policy(stage, policy))
    return mdp.signed(_back_up(table, mdp.discount, value)[0])


def greedy(mdp: MDP, value: Any, *, t: int = 0) -> Indices:
    """The index of each state's best action, looking one step ahead to ``value``."""
    value, stage = read_value(mdp, value), mdp.at(t)
    return stage.actions_of(_back_up(stage.table, mdp.discount, value)[1])


def _back_up(table: Table, discount: float, value: Floats) -> tuple[Floats, Indices]:
    if value.min() == -np.inf:  # dead ends, which the kernels do not take
        return table.best_of(table.q_values(value, discount))
    return HostSweeper(table, discount).sweep(value)[1:3]


def q_values(mdp: MDP, value: Any, *, per_pair: bool = False, t: int = 0) -> Floats:
    """Each action's payoff plus the discounted expectation of ``value``, as (S, A).

    An action that is not available is infinitely bad. With ``per_pair`` the result has one number for each
    of ``mdp.pairs`` instead.
    """
    value, stage = read_value(mdp, value), mdp.at(t)
    return laid_out(stage, stage.table.q_values(value, mdp.discount), per_pair)


def advantages(mdp: MDP, value: Any, *, per_pair: bool = False, t: int = 0) -> Floats:
    """`q_values` less the state's own ``value``. In a dead end, where that is infinite, they are 0."""
    value, stage = read_value(mdp, value), mdp.at(t)
    return laid_out(stage, relative_to(value, stage.table, stage.table.q_values(value, mdp.discount)), per_pair)


def relative_to(value: Floats, table: Table, q: Floats) -> Floats:
    own = value[table.pair_state]
    return np.subtract(q, own, out=np.zeros_like(q), where=q != own)


def read_value(mdp: MDP, given: Any, name: str = "value") -> Floats:
    """A user's value, with the sign that is maximised."""
    require_mdp(mdp)
    dead_end = -mdp.sign * np.inf if mdp.criterion == "total-reward" else np.nan
    value = read_per_state(given, name, mdp.state_labels, dead_end)
    value[mdp.goal_indices] = 0
    value *= mdp.sign
    return value


def require_mdp(mdp: object) -> None:
    if not isinstance(mdp, MDP):
        raise ModelError(f"The first argument must be a bridge.MDP, but is a {type(mdp).__name__}.")


def laid_out(mdp: MDP, numbers: Floats, per_pair: bool) -> Floats:
    if not per_pair:
        numbers = mdp.spread(numbers, -np.inf)
        numbers[mdp.goal_indices] = 0
    return mdp.signed(numbers)
