"""Running a policy on an MDP."""

from functools import cache
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, as_count
from bridge.core.errors import ModelError
from bridge.core.rollout import Agent, Trajectory, roll_out, unwrapped, with_time
from bridge.finite.mdp import MDP
from bridge.finite.policies import read_policy, read_schedule


class TableWorld:
    """States and inputs are indices. A step pays its expected payoff."""

    def __init__(self, mdp: MDP, random: np.random.Generator) -> None:
        self.mdp, self.random, self.goals = mdp, random, set(mdp.goal_indices.tolist())
        self.discount = 1.0 if mdp.criterion == "average-reward" else mdp.discount

    def advance(self, state: int, chosen: Any, step: int) -> tuple[int, int, float]:
        stage, action = self._stage(step), as_count(chosen, "The controller's action index")
        first_pair, starts, stops, columns, data = stage.table.structure
        key, first = state * stage.n_actions + action, int(first_pair[state])
        pair = first + int(stage.pair_keys[first : first_pair[state + 1] - 1].searchsorted(key))
        if stage.pair_keys[pair] != key:
            where = stage.state_labels.describe(state)
            raise ModelError(
                f"The controller chose the action with index {action} in {where}, which does not allow it."
            )
        entry = int(starts[pair]) + draw(data[starts[pair] : stops[pair]], self.random)
        return int(columns[entry]), action, stage.sign * float(stage.table.reward[pair]) + 0.0

    def final_cost(self, state: int, step: int) -> float | None:
        if self.mdp.terminal is not None and step == self.mdp.horizon:
            return float(self.mdp.terminal[state])
        return 0.0 if state in self.goals else None

    def _stage(self, step: int) -> MDP:
        return self.mdp if self.mdp.horizon is None else self.mdp.at(step)


def simulate_table(mdp: MDP, controller: Any, start: Any, steps: int, random: np.random.Generator) -> Trajectory:
    if start is not None:
        state = mdp.state_labels.index(start)
    elif mdp.initial is not None:
        state = draw(mdp.initial, random)
    else:
        raise ModelError("start is required, since this MDP has no initial distribution.")
    controller = unwrapped(controller, "policy")
    agent = with_time(controller) if callable(controller) else _following(mdp, controller, random.spawn(1)[0])
    return roll_out(TableWorld(mdp, random), agent, state, steps)


def draw(chances: Floats, random: np.random.Generator) -> int:
    running = chances.cumsum()
    return int(running[:-1].searchsorted(random.random() * running[-1], side="right"))


def _following(mdp: MDP, given: Any, random: np.random.Generator) -> Agent:
    steady = cache(lambda: read_policy(mdp, given))
    policy_at = (lambda _: steady()) if mdp.horizon is None else read_schedule(mdp, given)

    def choose(state: int, step: int) -> int:
        policy, stage = policy_at(step), mdp if mdp.horizon is None else mdp.at(step)
        first, last = policy.indptr[state : state + 2]
        return int(stage.pair_keys[policy.indices[first + draw(policy.data[first:last], random)]] % mdp.n_actions)

    return choose
