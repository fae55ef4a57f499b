"""Running a controller on a POMDP, with the filter."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bridge.belief.pomdp import POMDP
from bridge.core.arrays import Floats, Indices
from bridge.core.errors import ModelError
from bridge.core.rollout import Trajectory, roll_out, unwrapped, with_time
from bridge.finite.simulation import TableWorld, draw


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FilteredTrajectory(Trajectory):
    """With the ``beliefs`` at each time, and the index of each step's observation."""

    beliefs: Floats
    observations: Indices


class HiddenWorld(TableWorld):
    """It keeps what was seen, and what follows from that."""

    def __init__(self, pomdp: POMDP, random: np.random.Generator, belief: Floats) -> None:
        super().__init__(pomdp.mdp, random)
        self.pomdp, self.belief, self.seen = pomdp, belief, -1

    def advance(self, state: int, chosen: Any, step: int) -> tuple[int, int, float]:
        state, action, payoff = super().advance(state, chosen, step)
        sights, row = self.pomdp.sights, state * self.mdp.n_actions + action
        first, last = sights.indptr[row : row + 2]
        self.seen = int(sights.indices[first + draw(sights.data[first:last], self.random)])
        self.belief = self.pomdp.filtered(self.belief, action, self.seen)
        return state, action, payoff


def simulate_hidden(
    pomdp: POMDP, controller: Any, start: Any, steps: int, random: np.random.Generator, belief: Any
) -> FilteredTrajectory:
    """``start`` is the true state, or a belief to draw it from."""
    if not callable(controller := unwrapped(controller, "controller")):
        raise ModelError("A POMDP's controller is a solution, or a function from a belief to an action's index.")
    if isinstance(start, np.ndarray | list | dict):
        start, belief = None, start
    world, agent = (
        HiddenWorld(pomdp, random, pomdp.initial if belief is None else pomdp.read_belief(belief)),
        with_time(controller),
    )
    state, record = draw(world.belief, random) if start is None else pomdp.mdp.state_labels.index(start), []

    def act(_: int, step: int) -> Any:
        record.append((world.belief, world.seen))
        return agent(world.belief.copy(), step)

    run = roll_out(world, act, state, steps)
    beliefs, seen = zip(*record, (world.belief, world.seen), strict=True)
    return FilteredTrajectory(**vars(run), beliefs=np.array(beliefs), observations=np.array(seen[1:], int))
