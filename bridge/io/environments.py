"""Problems as Gymnasium environments. Rewards are the problem's own, or minus its costs."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from bridge.belief.pomdp import POMDP
from bridge.belief.simulation import HiddenWorld
from bridge.constrained.problem import ConstrainedMDP, stages_of
from bridge.continuous.model import Model, count_states
from bridge.continuous.problem import ControlProblem
from bridge.continuous.worlds import LinearWorld, PlantWorld
from bridge.core.arrays import Floats
from bridge.core.errors import ModelError
from bridge.finite.mdp import MDP
from bridge.finite.simulation import TableWorld, draw
from bridge.learning.gradient import start_of
from bridge.linear.lq import LQ
from bridge.linear.reading import read_duration, read_vector

Info = dict[str, Any]
FARTHEST = 1e15  # a state beyond this ends the episode, so that rewards stay finite in float32


class Episodes(gymnasium.Env[Any, Any]):
    """A world of the core's, one step at a time. A horizon terminates, and running out of ``steps`` truncates."""

    world: Any = None
    state: Any = None
    sign, age = -1.0, 0

    def __init__(self, steps: float) -> None:
        self.steps = steps

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """``options={"start": state}`` sets the first state."""
        super().reset(seed=seed)
        (self.world, self.state), self.age = self._begin((options or {}).get("start")), 0
        return self._seen()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        world = self.world
        if world is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        extra: Info = {}
        payoff = 0.0
        if world.final_cost(self.state, self.age) is None:
            chosen, extra = self._applied(action)
            self.state, _, payoff = world.advance(self.state, chosen, self.age)
            self.age += 1
            if (last := world.final_cost(self.state, self.age)) is not None and np.isfinite(last):
                payoff += world.discount * last
        terminated, (seen, info) = self._has_ended(), self._seen()
        return (
            seen,
            self.sign * float(payoff) + 0.0,
            terminated,
            not terminated and self.age >= self.steps,
            info | extra,
        )

    def _has_ended(self) -> bool:
        return self.world.final_cost(self.state, self.age) is not None

    def _begin(self, start: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def _applied(self, action: Any) -> tuple[Any, Info]:
        raise NotImplementedError

    def _seen(self) -> tuple[Any, Info]:
        raise NotImplementedError


class TableEnv(Episodes):
    """An action that is not allowed stands for the state's first one that is. ``info`` has the mask."""

    def __init__(self, problem: MDP | ConstrainedMDP, steps: float) -> None:
        super().__init__(steps)
        self.mdp = problem if isinstance(problem, MDP) else problem.mdp
        self.budgeted = problem if isinstance(problem, ConstrainedMDP) else None
        self.observation_space, self.action_space = (
            spaces.Discrete(self.mdp.n_states),
            spaces.Discrete(self.mdp.n_actions),
        )
        self.sign, self.discount = self.mdp.sign, self.mdp.discount
        self.offsets = np.cumsum([0, *(stage.table.n_pairs for stage in stages_of(self.mdp))])

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        *rest, info = found = super().step(action)
        if self.budgeted is not None:
            costs = np.array(list(info.get("costs", {}).values()) or 0 * self.budgeted.costs[:, 0])
            if rest[2] and "costs" in info:
                costs += self.mdp.discount * self.budgeted.terminal_costs[:, self.state]
            info |= {
                "costs": dict(zip(self.budgeted.sides.names, costs.tolist(), strict=True)),
                "cost": float(costs.sum()),
            }
        return found

    def _begin(self, start: Any) -> tuple[Any, int]:
        state = draw(start_of(self.mdp), self.np_random) if start is None else self.mdp.state_labels.index(start)
        return TableWorld(self.mdp, self.np_random), state

    def _offered(self) -> tuple[int, list[int]]:
        """The number of the state's first pair among those of all steps, and its actions."""
        time = min(self.age, len(self.offsets) - 2)
        stage = self.mdp.at(time)
        first, last = stage.table.first_pair[self.state : self.state + 2].tolist()
        return self.offsets[time] + first, (stage.pair_keys[first:last] % stage.n_actions).tolist()

    def _applied(self, action: Any) -> tuple[int, Info]:
        if np.size(action) != 1 or (action := np.asarray(action).item()) not in range(self.mdp.n_actions):
            raise ModelError(
                f"The action must be a whole number from 0 to {self.mdp.n_actions - 1}, but is {action!r}."
            )
        first, offered = self._offered()
        place = offered.index(action) if action in offered else 0
        costs = {} if self.budgeted is None else {"costs": dict(enumerate(self.budgeted.costs[:, first + place]))}
        return offered[place], costs | {"action": offered[place]}

    def _seen(self) -> tuple[Any, Info]:
        mask = np.zeros(self.mdp.n_actions, np.int8)
        mask[self._offered()[1]] = 1
        return int(self.state), {"action_mask": mask, "t": self.age}


class HiddenEnv(TableEnv):
    """The observation is the belief or else, if ``raw``, what was just seen: at first, the number after the last."""

    def __init__(self, pomdp: POMDP, steps: float, raw: bool) -> None:
        super().__init__(pomdp.mdp, steps)
        self.pomdp, self.raw, count = pomdp, raw, len(pomdp.observations)
        self.observation_space = (
            spaces.Discrete(count + 1) if raw else spaces.Box(0, 1, (self.mdp.n_states,), np.float64)
        )

    def _begin(self, start: Any) -> tuple[Any, int]:
        return HiddenWorld(self.pomdp, self.np_random, self.pomdp.initial), super()._begin(start)[1]

    def _seen(self) -> tuple[Any, Info]:
        world = self.world
        seen = world.seen % (len(self.pomdp.observations) + 1)
        return seen if self.raw else world.belief.copy(), {
            "belief": world.belief.copy(),
            "observation": seen,
            "t": self.age,
        }


class PlantEnv(Episodes):
    """``info`` says by how much the state passes its bounds, and whether it is in an obstacle."""

    def __init__(self, problem: LQ | ControlProblem, steps: float, step: float | None, starts: Any) -> None:
        super().__init__(steps)
        if not problem.dt and step is None:
            raise ModelError("step is required when dt=0: give the time for which each input is held.")
        self.problem, self.period, self.starts = problem, float(problem.dt) or read_duration(step, "step"), starts
        n = problem.n_states or (np.shape(starts)[1] if np.ndim(starts) == 2 else count_states(problem))  # type: ignore[arg-type]
        self.model = (
            None
            if isinstance(problem, LQ)
            else Model(problem, np.zeros(n) if np.ndim(starts) < 2 else np.array(starts[0], float))
        )
        self.listed, self.n = getattr(problem, "input_set", None), n
        lower, upper = (
            np.outer([-np.inf, np.inf], np.ones(problem.n_inputs or 0)) if self.model is None else self.model.inputs
        )
        self.observation_space = spaces.Box(-FARTHEST, FARTHEST, (n,), np.float64)
        self.action_space = (
            spaces.Box(lower.copy(), upper.copy(), dtype=np.float64)
            if self.listed is None
            else spaces.Discrete(len(self.listed))
        )

    def _begin(self, start: Any) -> tuple[Any, Floats]:
        random, starts = self.np_random, self.starts
        if start is None and starts is None:
            start = random.normal(size=self.n)
            if self.model is not None:
                (lower, upper), shares = self.model.states, random.random(self.n)
                with np.errstate(invalid="ignore"):
                    start = np.where(
                        np.isfinite(upper - lower), lower + shares * (upper - lower), start.clip(lower, upper)
                    )
        elif start is None:
            start = (
                starts(random)
                if callable(starts)
                else random.choice(np.atleast_2d(read_vector(starts, "starts", self.n, varying=True)))
            )
        kind: Any = LinearWorld if self.model is None else PlantWorld
        world = kind(self.model or self.problem, self.period, random)
        return world, read_vector(start, "start", self.n)

    def _has_ended(self) -> bool:
        return super()._has_ended() or not abs(self.state).max() < FARTHEST

    def _applied(self, action: Any) -> tuple[Any, Info]:
        return action if self.listed is None else self.listed[int(action)], {}

    def _seen(self) -> tuple[Any, Info]:
        state, info = np.nan_to_num(self.state).clip(-FARTHEST, FARTHEST), {"t": self.age}
        if self.model is None:
            return state, info
        return state, info | {
            "violation": self.model.states.excess(state[None]),
            "collided": bool(self.model.in_obstacle(state[:, None])[0]),
        }
