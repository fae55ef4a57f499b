"""Running a controller in a world, whatever their states and inputs are."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bridge.core.arrays import Floats
from bridge.core.text import counted

USUAL_STEPS = 200

Agent = Callable[[Any, int], Any]  # from a state and the number of the step to an input


class World(Protocol):
    """A problem that can be stepped through."""

    @property
    def discount(self) -> float:
        """The factor for each step."""

    def advance(self, state: Any, chosen: Any, step: int) -> tuple[Any, Any, Any]:
        """The next state, the input that was applied, and the step's cost."""

    def final_cost(self, state: Any, step: int) -> float | None:
        """What it costs to end here, or None if the run goes on."""


@dataclass(frozen=True, eq=False, repr=False)
class Trajectory:
    """One run: a row of ``states`` for each of the ``times``, and of ``inputs`` and ``costs`` for each step between.

    ``cost`` is their discounted total, with any terminal cost. It keeps the problem's sign, so for an MDP with rewards
    it is the reward. ``ended`` says whether the run reached a goal or the horizon, rather than running out of steps.
    ``violation`` is the most by which a state passed a bound, and ``collided`` whether one was in an obstacle.
    """

    states: Any
    inputs: Any
    costs: Floats
    cost: float
    times: Floats
    ended: bool
    violation: float = 0.0
    collided: bool = False

    def __repr__(self) -> str:
        notes = ", ended" * self.ended + f", bounds passed by {self.violation:.3g}" * (self.violation > 0)
        notes += ", collided" * self.collided
        return f"Trajectory({counted(len(self.costs), 'step')}, total {self.cost:.6g}{notes})"


def roll_out(world: World, agent: Agent, start: Any, steps: int, period: float = 1.0) -> Trajectory:
    costs: list[float] = []
    states, inputs, total, weight = [start], [], 0.0, 1.0
    while (last := world.final_cost(states[-1], len(costs))) is None and len(costs) < steps:
        state, applied, cost = world.advance(states[-1], agent(states[-1], len(costs)), len(costs))
        states.append(state)
        inputs.append(applied)
        costs.append(cost)
        total, weight = total + weight * cost, weight * world.discount
    total = last if last is not None and np.isinf(last) else total + weight * (last or 0.0)
    ended = last is not None and bool(np.isfinite(last))
    return Trajectory(
        np.array(states), np.array(inputs), np.array(costs), total, period * np.arange(len(states), dtype=float), ended
    )


def with_time(controller: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    """A user's ``f(x)`` or ``f(x, t)`` as the latter. One with memory is reset."""
    if callable(reset := getattr(controller, "reset", None)):
        reset()
    try:
        parameters = list(inspect.signature(controller).parameters.values())
    except ValueError:  # a built-in that does not say
        parameters = []
    second = next((each for each in parameters[1:2] if each.kind <= each.POSITIONAL_OR_KEYWORD), None)
    # A default on any other name is a captured constant, as in `lambda x, K=K: -K @ x`.
    if second is not None and (second.default is second.empty or second.name in ("t", "time")):
        return controller
    return lambda x, _: controller(x)


def unwrapped(given: Any, name: str) -> Any:
    """A solution's policy or controller. Anything that can be called is a controller already."""
    return given if callable(given) else getattr(given, name, given)
