"""`ConstrainedMDP`."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
from scipy import sparse

from bridge.constrained.budgets import Budget, Sides, read_budgets, require_budget
from bridge.core.arrays import Floats, as_floats, first_true, read_only
from bridge.core.errors import ModelError
from bridge.core.frozen import Frozen
from bridge.finite.mdp import MDP
from bridge.finite.options import read_terminal
from bridge.finite.queries import require_mdp


class ConstrainedMDP(Frozen):
    """An MDP's objective from ``mdp.initial``, subject to named budgets that are counted by the same criterion."""

    mdp: MDP
    sides: Sides
    costs: Floats  # a row for each budget, with a number for each pair of each step
    terminal_costs: Floats
    _budgets: dict[str, Budget]

    def __init__(self, mdp: MDP, budgets: Mapping[str, Budget]) -> None:
        require_mdp(mdp)
        if mdp.initial is None:
            raise ModelError("Budgets are expectations from the start, so the MDP needs initial=, its distribution.")
        if mdp.criterion == "total-reward" and not len(mdp.goal_indices):
            raise ModelError("With no discount, budgets need goal=, the states that end the episode.")
        budgets, stages = read_budgets(budgets), stages_of(mdp)
        costs = np.empty((len(budgets), sum(stage.table.n_pairs for stage in stages)))
        terminal = np.zeros((len(budgets), mdp.n_states))
        for row, last, (name, budget) in zip(costs, terminal, list(budgets.items()), strict=True):
            row[:] = _read_cost(mdp, budget.cost, f"The cost of the budget {name!r}")
            if budget.terminal is not None and mdp.horizon is None:
                raise ModelError(f"The budget {name!r} has a terminal cost, but the MDP has no horizon.")
            last[:] = read_terminal(budget.terminal, mdp.state_labels, mdp.goal_indices)
            budgets[name] = replace(
                budget, cost=read_only(row), terminal=None if budget.terminal is None else read_only(last)
            )
        self._set(
            mdp=mdp,
            sides=Sides.of(budgets),
            costs=read_only(costs),
            terminal_costs=read_only(terminal),
            _budgets=budgets,
        )

    @property
    def budgets(self) -> Mapping[str, Budget]:
        """Each ``cost`` here has a number for each of ``mdp.pairs``, step after step."""
        return MappingProxyType(self._budgets)

    @property
    def criterion(self) -> str:
        return self.mdp.criterion

    def with_limits(self, limits: Mapping[str, float]) -> "ConstrainedMDP":
        """The same problem with other limits. For a budget that has only ``at_least``, that is what changes."""
        budgets = dict(self._budgets)
        for name, limit in limits.items():
            budget = budgets[list(budgets)[require_budget(list(budgets), name)]]
            budgets[name] = replace(budget, at_least=limit) if budget.limit is None else replace(budget, limit=limit)
        other = copy(self)
        other._set(_budgets=budgets, sides=Sides.of(budgets))
        return other

    def __repr__(self) -> str:
        return f"ConstrainedMDP({self.mdp!r}, budgets {self.sides.names})"


def stages_of(mdp: MDP) -> list[MDP]:
    return [mdp] if mdp.horizon is None else [mdp.at(time) for time in range(mdp.horizon)]


def _read_cost(mdp: MDP, given: Any, name: str) -> Floats:
    stages, shape = stages_of(mdp), (mdp.n_states, mdp.n_actions)
    array = None if callable(given) or sparse.issparse(given) else as_floats(given, name)
    if array is not None and mdp.horizon is not None and array.shape != (*shape, mdp.n_states):
        if array.shape == (mdp.horizon, *shape):
            return np.concatenate(
                [np.zeros(0), *(_per_pair(stage, own, name) for stage, own in zip(stages, array, strict=True))]
            )
        if mdp.horizon > 1 and array.shape == (sum(stage.table.n_pairs for stage in stages),) != shape[:1]:
            parts = np.split(array, np.cumsum([stage.table.n_pairs for stage in stages])[:-1])
            return np.concatenate([_per_pair(stage, part, name) for stage, part in zip(stages, parts, strict=True)])
    read = {stage: _per_pair(stage, given if array is None else array, name) for stage in dict.fromkeys(stages)}
    return np.concatenate([np.zeros(0), *(read[stage] for stage in stages)])


def _per_pair(mdp: MDP, given: Any, name: str) -> Floats:
    (state, action), size, table = mdp.pairs, mdp.n_states, mdp.table
    if callable(given):
        ended = np.isin(state, mdp.goal_indices)
        labels = zip(state.tolist(), action.tolist(), ended, strict=True)
        given = as_floats([0 if done else given(mdp.states[s], mdp.actions[a]) for s, a, done in labels], name)
    if given.shape in ((size, mdp.n_actions, size), (size * mdp.n_actions, size)) and given.shape != (
        size,
        mdp.n_actions,
    ):
        moves = table.matrix().tocoo()
        entries = (sparse.csr_array(given) if sparse.issparse(given) else given.reshape(-1, size))[
            mdp.pair_keys[moves.row], moves.col
        ]
        cost: Any = np.bincount(moves.row, moves.data * entries, table.n_pairs)
    elif given.shape == (size, mdp.n_actions):
        cost = np.array(given[state, action], float)
    elif given.shape in ((), (table.n_pairs,), (size,)):
        cost = np.array(given[state] if given.shape == (size,) else np.broadcast_to(given, table.n_pairs))
    else:
        raise ModelError(
            f"{name} must be a number, or have shape ({size},), {size, mdp.n_actions} or {size, mdp.n_actions, size}"
            f"{'' if mdp.horizon is None else ', or (H, S, A)'}, but has shape {given.shape}."
        )
    cost[table.first_pair[mdp.goal_indices]] = 0
    if (bad := first_true(~np.isfinite(cost))) is not None:
        where = f"{mdp.state_labels.describe(state[bad])} and {mdp.action_labels.describe(action[bad])}"
        raise ModelError(f"{name} is {cost[bad]} at {where}. Give a finite number, or forbid the action with allowed=.")
    return cost
