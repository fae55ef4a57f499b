"""Where a tabular learner's experience comes from: an MDP's table, or a Gymnasium environment."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from bridge.core.arrays import Floats, Indices, as_number
from bridge.core.errors import ModelError
from bridge.finite.mdp import MDP
from bridge.learning import kernels
from bridge.learning.gradient import start_of
from bridge.learning.kernels import DRAWS, GOING, TERMINATED, TRUNCATED


class Behaviour(NamedTuple):
    rule: int
    memory: Floats
    epsilon: float = 0.0
    rate: float = 0.0  # 0 lets each pair's step size fall with its count
    haste: float = 1.0  # one more factor on the discount


class Source(Protocol):
    """``layout`` has the states, actions and discount. Rewards have the sign that is maximised."""

    layout: MDP
    allowed: Any  # for each pair, whether a policy may have it

    def run(self, behaviour: Behaviour, steps: int) -> tuple[Indices, Floats]:
        """Act and learn. Return each step's pair, next state and flag, and its reward."""


def usual_length(mdp: MDP) -> int:
    """Of an episode: long enough to cross the model, and for the discount to have done its work."""
    return (
        max(200, 10 * mdp.n_states) if mdp.discount == 1 else max(2 * mdp.n_states, math.ceil(5 / (1 - mdp.discount)))
    )


class TableSource:
    """A state that can only stay put, for nothing, ends the episode as a goal does."""

    allowed = True

    def __init__(self, mdp: MDP, random: np.random.Generator, longest: int, reward: Floats | None = None) -> None:
        table, (_, starts, stops, columns, _) = mdp.table, mdp.table.structure
        self.layout, self.random, self.longest, self.place = mdp, random, longest, np.array([-1, 0])
        self.reward, self.running_start = table.reward, start_of(mdp).cumsum()
        idle = (
            (stops - starts == 1)
            & (columns[starts] == table.pair_state)
            & ((table.reward if reward is None else reward) == 0)
        )
        self.ends = np.logical_and.reduceat(idle, table.first_pair[:-1])

    def run(self, behaviour: Behaviour, steps: int) -> tuple[Indices, Floats]:
        (rule, memory, epsilon, rate, haste), log, mdp = behaviour, np.empty((steps, 3), np.int64), self.layout
        model = mdp.table.structure, self.reward, self.ends, self.running_start, mdp.discount * haste
        kernels.walk(
            rule, memory, *model, epsilon, rate, self.longest, self.random.random((steps, DRAWS)), self.place, log
        )
        return log, self.reward[log[:, 0]]


class EnvironmentSource:
    """Observations and actions are numbered from 0, and those of a tuple of discrete spaces in C order."""

    def __init__(self, env: Any, discount: float, random: np.random.Generator, longest: int | None) -> None:
        from scipy import sparse

        self.env, self.random, self.pair, self.age = env, random, -1, 0
        (self.lowest, self.shape), ((self.first_action,), (count,)) = (
            _extent(env.observation_space, True),
            _extent(env.action_space, False),
        )
        size, self.seed = math.prod(self.shape), int(random.integers(2**31))
        staying = sparse.csr_array((np.ones(size * count), np.arange(size).repeat(count), np.arange(size * count + 1)))
        own = getattr(getattr(env, "unwrapped", None), "mdp", None)  # one of ours, which may forbid actions
        self.layout = MDP(staying, 0.0, discount=discount)
        self.allowed = (
            own.allowed.ravel()
            if isinstance(own, MDP)
            and env.observation_space == env.unwrapped.observation_space
            and own.n_states * own.n_actions == size * count
            and not hasattr(env.unwrapped, "pomdp")
            else True
        )
        self.longest = longest or max(1000, usual_length(self.layout))

    def run(self, behaviour: Behaviour, steps: int) -> tuple[Indices, Floats]:
        (rule, memory, epsilon, rate, haste), count, discount = behaviour, self.layout.n_actions, self.layout.discount
        log, rewards, pair = [], [], self.pair
        for luck, coin, start in self.random.random((steps, 3)).tolist():
            if pair < 0:
                first, self.seed, self.age = count * self._number(self.env.reset(seed=self.seed)[0]), None, 0  # type: ignore[assignment]
                pair = kernels.choose(rule, memory, first, first + count, epsilon, start)
            seen, reward, terminated, truncated, _ = self.env.step(pair % count + self.first_action)
            state, reward, self.age = self._number(seen), float(reward), self.age + 1
            if not math.isfinite(reward):
                raise ModelError(f"The environment paid {reward} for action {pair % count} in state {pair // count}.")
            flag = TERMINATED if terminated else TRUNCATED if truncated or self.age >= self.longest else GOING
            log.append((pair, state, flag))
            rewards.append(reward)
            first, factor = state * count, 0.0 if terminated else discount * haste
            pair = kernels.update(rule, memory, pair, reward, factor, first, first + count, epsilon, rate, luck, coin)
            pair = pair if flag == GOING else -1
        self.pair = pair
        return np.array(log, np.int64), np.array(rewards)

    def _number(self, seen: Any) -> int:
        number = 0
        for part, lowest, size in zip(
            seen if isinstance(seen, tuple) or np.ndim(seen) else (seen,), self.lowest, self.shape, strict=True
        ):
            if not 0 <= part - lowest < size:  # the kernels do not check their indices
                raise ModelError(f"The environment returned {seen!r}, which is outside {self.env.observation_space}.")
            number = number * size + int(part) - lowest
        return number


def read_share(given: Any, name: str) -> float:
    if not 0 <= (share := as_number(given, name)) <= 1:
        raise ModelError(f"{name} must be from 0 to 1, but is {given}.")
    return share


def _extent(space: Any, may_be_several: bool) -> tuple[list[int], list[int]]:
    kind = type(space).__name__
    if may_be_several and kind == "MultiDiscrete" and space.nvec.ndim == 1:
        return space.start.tolist(), space.nvec.tolist()
    parts = space.spaces if may_be_several and kind == "Tuple" else [space]
    if any(type(part).__name__ != "Discrete" for part in parts):
        raise ModelError(f"learn needs discrete spaces, but the environment has {space}. For a plant, use discretize.")
    return [int(part.start) for part in parts], [int(part.n) for part in parts]
