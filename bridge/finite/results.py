"""What solving an MDP, or evaluating a policy on it, returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Indices, at_time
from bridge.core.errors import ModelError
from bridge.core.history import History
from bridge.core.text import text_table
from bridge.finite.mdp import MDP
from bridge.finite.queries import q_values

PRINTED_STATES = 20


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A value, in the model's own sign, with ``max |value - true value| <= error_bound``.

    With a horizon, ``value`` has a row for each time from 0 to the horizon, and ``q`` one for each step.
    """

    mdp: MDP
    value: Floats
    error_bound: float
    method: str
    history: History

    @property
    def iterations(self) -> int:
        return self.history.last.iteration

    @cached_property
    def q(self) -> Floats:
        """(S, A) Q values. An action that is not available is infinitely bad."""
        if self.value.ndim == 1:
            return q_values(self.mdp, self.value)
        shape = len(self.value) - 1, self.mdp.n_states, self.mdp.n_actions
        return np.array([q_values(self.mdp, following) for following in self.value[1:]]).reshape(shape)

    @property
    def advantage(self) -> Floats:
        return self.q - (self.value if self.value.ndim == 1 else self.value[:-1])[..., None]

    @property
    def initial_value(self) -> float:
        """The mean value under ``mdp.initial``."""
        if self.mdp.initial is None:
            raise ModelError("The model has no initial distribution. Build it with initial=.")
        return float(self.mdp.initial @ self._at(self.value, 0))

    def value_at(self, state: Any, t: int = 0) -> float:
        """The value of a state, by label."""
        return float(self._at(self.value, t)[self.mdp.state_labels.index(state)])

    def q_at(self, state: Any, t: int = 0) -> dict[Any, float]:
        """The Q value of each action that is available in a state, by label."""
        mdp, table, index = self.mdp, self.mdp.table, self.mdp.state_labels.index(state)
        pairs = np.arange(*table.first_pair[index : index + 2], dtype=np.uint32)
        following = self._at(self.value if self.value.ndim == 1 else self.value[1:], t)
        q = mdp.signed(table.reward[pairs]) + mdp.discount * (table.select(pairs).matrix(mdp.n_states) @ following)
        return dict(zip((mdp.actions[key % mdp.n_actions] for key in mdp.pair_keys[pairs]), q.tolist(), strict=True))

    def _at(self, array: Any, t: int) -> Any:
        return array if array.ndim == 1 else at_time(array, t)

    def _bounds(self) -> str:
        return f"value within {self.error_bound:.2g} (proved)"

    def _columns(self, states: list[int]) -> dict[str, list[str]]:
        values = self._at(self.value, 0)[states]
        return {
            "state": [str(self.mdp.states[state]) for state in states],
            "value" if self.mdp.sense == "reward" else "cost": [f"{value:.7g}" for value in values],
        }

    def __repr__(self) -> str:
        count, half = self.mdp.n_states, PRINTED_STATES // 2
        shown = list(range(count)) if count <= PRINTED_STATES else [*range(half), *range(count - half, count)]
        columns = self._columns(shown)
        rows = list(zip(*columns.values(), strict=True))
        if count > PRINTED_STATES:
            rows.insert(half, ("...",) * len(columns))
        return "\n".join(
            [
                f"{type(self).__name__} of {self.mdp!r}",
                f"method {self.method!r}, {self.history.summary}",
                self._bounds() + ("" if self.mdp.horizon is None else "; shown at time 0"),
                text_table(list(columns), rows, "<><"[: len(columns)]),
            ]
        )


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Evaluation):
    """The optimal value, and a policy that in no state is more than ``policy_loss_bound`` worse than optimal.

    ``policy`` holds action indices: (S,), or with a horizon (H, S).
    """

    policy: Indices
    policy_loss_bound: float

    def action_at(self, state: Any, t: int = 0) -> Any:
        """The label of the action to take in a state, by label."""
        return self.mdp.actions[self._at(self.policy, t)[self.mdp.state_labels.index(state)]]

    def _bounds(self) -> str:
        return f"value within {self.error_bound:.2g}, policy within {self.policy_loss_bound:.2g} of optimal (proved)"

    def _columns(self, states: list[int]) -> dict[str, list[str]]:
        if not len(self.policy):
            return super()._columns(states)
        actions = [str(self.mdp.actions[action]) for action in self._at(self.policy, 0)[states]]
        at_goal = np.isin(states, self.mdp.goal_indices)
        return super()._columns(states) | {"action": np.where(at_goal, "(goal)", actions).tolist()}
