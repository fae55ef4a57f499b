"""One step of dynamic programming from any value: backups, Q values and the greedy policy."""

from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.errors import ModelError
from bridge.finite.host import HostSweeper
from bridge.finite.mdp import MDP
from bridge.finite.options import read_per_state
from bridge.finite.policies import follow, read_policy


def backup(mdp: MDP, value: Any, policy: Any = None) -> Floats:
    """Apply the Bellman operator T to ``value`` once, or, given a policy, that policy's operator."""
    value = read_value(mdp, value)
    table = mdp.table if policy is None else follow(mdp.table, read_policy(mdp, policy))
    return mdp.signed(HostSweeper(table, mdp.discount).sweep(value).image)


def greedy(mdp: MDP, value: Any) -> Indices:
    """The index of each state's best action, looking one step ahead to ``value``."""
    value = read_value(mdp, value)
    return mdp.actions_of(HostSweeper(mdp.table, mdp.discount).sweep(value).policy)


def q_values(mdp: MDP, value: Any, *, per_pair: bool = False) -> Floats:
    """Each action's payoff plus the discounted expectation of ``value``, as (S, A).

    An action that is not available is infinitely bad. With ``per_pair`` the result has one number for each
    of ``mdp.pairs`` instead.
    """
    value = read_value(mdp, value)
    return _laid_out(mdp, mdp.table.q_values(value, mdp.discount), per_pair)


def advantages(mdp: MDP, value: Any, *, per_pair: bool = False) -> Floats:
    """`q_values` less the state's own ``value``."""
    value = read_value(mdp, value)
    return _laid_out(mdp, mdp.table.q_values(value, mdp.discount) - value[mdp.table.pair_state], per_pair)


def read_value(mdp: MDP, given: Any, name: str = "value") -> Floats:
    """A user's value, with the sign that is maximised."""
    require_mdp(mdp)
    value = read_per_state(given, name, mdp.state_labels)
    value[mdp.goal_indices] = 0
    value *= mdp.sign
    return value


def require_mdp(mdp: object) -> None:
    if not isinstance(mdp, MDP):
        raise ModelError(f"The first argument must be a bridge.MDP, but is a {type(mdp).__name__}.")


def _laid_out(mdp: MDP, numbers: Floats, per_pair: bool) -> Floats:
    if not per_pair:
        numbers = mdp.spread(numbers, -np.inf)
        numbers[mdp.goal_indices] = 0
    return mdp.signed(numbers)
