"""What solving an MDP, or evaluating a policy on it, returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bridge.core.arrays import Floats, Indices, at_time
from bridge.core.errors import ModelError
from bridge.core.history import History
from bridge.core.text import text_table
from bridge.finite.mdp import MDP
from bridge.finite.queries import laid_out, relative_to

PRINTED_STATES = 20


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A value, in the model's own sign, with ``max |value - true value| <= error_bound``.

    With a horizon, ``value`` has a row for each time from 0 to the horizon, and ``q`` one for each step.
    """

    _bounded: ClassVar[str] = "value"

    mdp: MDP
    value: Floats
    error_bound: float
    method: str
    history: History
    _looked_up: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def iterations(self) -> int:
        return self.history.last.iteration

    @cached_property
    def q(self) -> Floats:
        """(S, A) Q values. An action that is not available is infinitely bad."""
        return self._by_step(lambda t: laid_out(self.mdp.at(t), self._q(t), per_pair=False))

    @property
    def advantage(self) -> Floats:
        def at(t: int) -> Floats:
            stage, value = self.mdp.at(t), self.mdp.sign * self._at(self.value, t)
            return laid_out(stage, relative_to(value, stage.table, self._q(t)), per_pair=False)

        return self._by_step(at)

    @property
    def initial_value(self) -> float:
        """The mean value under ``mdp.initial``."""
        if self.mdp.initial is None:
            raise ModelError("The model has no initial distribution. Build it with initial=.")
        possible = self.mdp.initial > 0  # a dead end that is never started from does not count
        return float(self.mdp.initial[possible] @ self._at(self.value, 0)[possible])

    def value_at(self, state: Any, t: int = 0) -> float:
        """The value of a state, by label."""
        return float(self._at(self.value, t)[self.mdp.state_labels.index(state)])

    def q_at(self, state: Any, t: int = 0) -> dict[Any, float]:
        """The Q value of each action that is available in a state, by label."""
        stage, index = self.mdp.at(t), self.mdp.state_labels.index(state)
        pairs = slice(*stage.table.first_pair[index : index + 2].tolist())
        if self._looked_up.get("t") != t:
            self._looked_up.update(q=self._q(t), t=t)
        actions = (stage.actions[key % stage.n_actions] for key in stage.pair_keys[pairs])
        return dict(zip(actions, stage.signed(self._looked_up["q"][pairs]).tolist(), strict=True))

    def _q(self, t: int) -> Floats:
        """The Q value of each pair, with the sign that is maximised."""
        return self.mdp.at(t).table.q_values(self._following(t), self.mdp.discount)

    def _following(self, t: int) -> Floats:
        return self.mdp.sign * self._at(self.value if self.value.ndim == 1 else self.value[1:], t)

    def _by_step(self, at: Callable[[int], Floats]) -> Floats:
        if self.value.ndim == 1:
            return at(0)
        steps = len(self.value) - 1
        return np.array([at(t) for t in range(steps)]).reshape(steps, self.mdp.n_states, self.mdp.n_actions)

    def _at(self, array: Any, t: int) -> Any:
        return array if array.ndim == 1 else at_time(array, t)

    def _bounds(self) -> str:
        return f"{self._bounded} within {self.error_bound:.2g} (proved)"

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
                text_table(
                    list(columns), rows, "".join("<" if name in ("state", "action") else ">" for name in columns)
                ),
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
        return self.mdp.actions[self._choices(t)[self.mdp.state_labels.index(state)]]

    def _choices(self, t: int) -> Indices:
        return self._at(self.policy, t)

    def _bounds(self) -> str:
        policy = f"policy within {self.policy_loss_bound:.2g} of optimal"
        return f"{self._bounded} within {self.error_bound:.2g}, {policy} (proved)"

    def _columns(self, states: list[int]) -> dict[str, list[str]]:
        if not len(self.policy):
            return super()._columns(states)
        actions = [str(self.mdp.actions[action]) for action in self._choices(0)[states]]
        at_goal = np.isin(states, self.mdp.goal_indices)
        return super()._columns(states) | {"action": np.where(at_goal, "(goal)", actions).tolist()}


@dataclass(frozen=True, eq=False, repr=False)
class AverageEvaluation(Evaluation):
    """Each state's long-run average payoff, ``gain``, within ``error_bound``.

    ``value`` is the policy's bias: the total by which the payoffs from a state exceed the gain. It has no bound.
    """

    _bounded: ClassVar[str] = "gain"

    gain: Floats = field(kw_only=True)

    def gain_at(self, state: Any) -> float:
        return float(self.gain[self.mdp.state_labels.index(state)])

    def _q(self, t: int) -> Floats:
        return super()._q(t) - self.mdp.sign * self.gain[self.mdp.table.pair_state]

    def _columns(self, states: list[int]) -> dict[str, list[str]]:
        labels, bias, *rest = super()._columns(states).items()
        return dict([labels, ("gain", [f"{gain:.7g}" for gain in self.gain[states]]), ("bias", bias[1]), *rest])


@dataclass(frozen=True, eq=False, repr=False)
class AverageSolution(AverageEvaluation, Solution):
    """The optimal gain, and a policy whose own gain is within ``policy_loss_bound`` of it."""


@dataclass(frozen=True, eq=False, repr=False)
class BracketedSolution(Solution):
    """Every state's optimal value is between ``lower`` and ``upper``. The other bounds cover the initial states."""

    _bounded: ClassVar[str] = "at the initial states, value"

    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False, repr=False)
class PlannedPolicy(Solution):
    """A policy and its own value, which is below the optimum by at most ``policy_loss_bound``."""

    _bounded: ClassVar[str] = "its own value"
