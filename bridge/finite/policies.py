"""Reading a user's policy, and the table that following it leaves."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from bridge.core.arrays import ROUNDOFF, Flags, Floats, Indices, as_floats, as_indices, as_number, first_true
from bridge.core.errors import ModelError
from bridge.finite.kernels.intake import NEGLIGIBLE_NEGATIVE, ROW_SUM_TOLERANCE
from bridge.finite.mdp import MDP
from bridge.finite.rows import Rows
from bridge.finite.table import Table

# A policy is a sparse (S, pairs) matrix: the probability with which each state takes each pair.
Policy: TypeAlias = sparse.csr_array


def read_policy(mdp: MDP, given: Any, name: str = "policy") -> Policy:
    """Read (S,) action indices, (S, A) probabilities, or a dict by label. Entries for goals are ignored."""
    n_states, n_actions = mdp.n_states, mdp.n_actions
    if isinstance(given, Mapping):
        return _checked(mdp, *_by_label(mdp, given, name), name)
    array = as_floats(given.toarray() if sparse.issparse(given) else given, name)
    if mdp.has_sink and array.shape[:1] == (n_states - 1,):
        array = np.concatenate([array, array[-1:]])
    if array.shape == (n_states,):
        return _checked(mdp, np.arange(n_states), as_indices(array, name), np.ones(n_states), name)
    if array.shape == (n_states, n_actions):
        state, action = np.nonzero(~((array >= NEGLIGIBLE_NEGATIVE) & (array <= 0)))
        return _checked(mdp, state, action, array[state, action], name)
    per_step = "" if mdp.horizon is None else f", or one of those for each of the {mdp.horizon} steps"
    raise ModelError(
        f"{name} must be ({n_states},) action indices, ({n_states}, {n_actions}) probabilities or a dict from "
        f"states to actions{per_step}, but has shape {array.shape}."
    )


def read_schedule(mdp: MDP, given: Any) -> Callable[[int], Policy]:
    """Read one policy for every step, or a policy for each. If the shape could be either, integers are actions."""
    assert mdp.horizon is not None
    if isinstance(given, list | tuple) and any(isinstance(step, Mapping) for step in given):
        per_step = len(given) == mdp.horizon
    elif isinstance(given, Mapping) or sparse.issparse(given):
        per_step = False
    else:
        shape = as_floats(given, "policy").shape
        is_probabilities = shape == (mdp.n_states, mdp.n_actions) and np.asarray(given).dtype.kind not in "iu"
        per_step = shape[:2] == (mdp.horizon, mdp.n_states) and not is_probabilities
    if per_step:
        return lambda time: read_policy(mdp.at(time), given[time], f"policy[{time}]")
    for_stage = lru_cache(maxsize=1)(lambda stage: read_policy(stage, given))
    return lambda time: for_stage(mdp.at(time))


def follow(table: Table, policy: Policy) -> Table:
    """The table with one pair for each state: the policy's mixture of that state's pairs."""
    if policy.nnz == table.n_states:
        return table.chain(policy.indices.astype(np.uint32))
    first_pair = np.arange(table.n_states + 1, dtype=np.uint32)
    rows = Rows.of(policy @ table.matrix())
    mixed = int(np.diff(policy.indptr).max())
    width = max(int(np.diff(rows.indptr).max()), table.width + 2 * mixed + 2)
    mixing_error = (2 * mixed + 8) * ROUNDOFF * float((policy @ abs(table.reward)).max())
    return Table(first_pair, rows, policy @ table.reward, width, table.reward_error + mixing_error)


def _by_label(mdp: MDP, given: Mapping[Any, Any], name: str) -> tuple[Indices, Indices, Floats]:
    entries = [
        (mdp.state_labels.index(state), mdp.action_labels.index(action), as_number(chance, f"{name}[{state!r}]"))
        for state, choice in given.items()
        for action, chance in (choice.items() if isinstance(choice, Mapping) else [(choice, 1.0)])
        if chance != 0
    ]
    state, action, chance = np.array(entries).reshape(-1, 3).T
    return state.astype(np.intp), action.astype(np.intp), chance


def _checked(mdp: MDP, state: Indices, action: Indices, chance: Floats, name: str) -> Policy:
    states, goal = mdp.state_labels, mdp.goal_indices
    if len(goal):
        elsewhere = ~np.isin(state, goal)
        state = np.concatenate([state[elsewhere], goal])
        action = np.concatenate([action[elsewhere], np.zeros_like(goal)])
        chance = np.concatenate([chance[elsewhere], np.ones(len(goal))])
    if (bad := first_true((action < 0) | (action >= mdp.n_actions))) is not None:
        raise ModelError(
            f"{name} takes action {action[bad]} in {states.describe(state[bad])}, but the actions are "
            f"numbered 0 to {mdp.n_actions - 1}."
        )
    pair, exists = mdp.find_pairs(state, action)
    for faulty, advice in (
        (~(chance > 0), "Give a number from 0 to 1."),
        (~exists, "That action is not available there."),
    ):
        if (bad := first_true(faulty)) is not None:
            raise ModelError(
                f"{name} gives probability {chance[bad]:g} to {mdp.action_labels.describe(action[bad])} in "
                f"{states.describe(state[bad])}. {advice}"
            )
    totals = np.bincount(state, chance, mdp.n_states)
    if (bad := first_true(~(abs(totals - 1) <= ROW_SUM_TOLERANCE))) is not None:
        raise ModelError(
            f"The probabilities that {name} gives in {states.describe(bad[0])} sum to {totals[bad]:.10g}, not 1. "
            "Every state needs an action, or a distribution over actions."
        )
    return sparse.csr_array((chance / totals[state], (state, pair)), (mdp.n_states, mdp.table.n_pairs))


def mended(mdp: MDP, given: Any, start: Floats, elsewhere: Indices) -> tuple[Floats, Flags]:
    """A policy with other actions in the states that it never reaches, where it may go round in
    circles; and those states.
    """
    from scipy.sparse.csgraph import dijkstra

    policy = read_policy(mdp, given)
    unreached = np.isinf(
        dijkstra(policy @ mdp.table.matrix(), indices=np.flatnonzero(start), unweighted=True, min_only=True)
    )
    chances = mdp.spread(policy.sum(axis=0), 0.0)
    chances[unreached] = np.arange(mdp.n_actions) == elsewhere[unreached, None]
    return chances, unreached
