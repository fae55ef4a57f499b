"""A plant whose sizes are known, with its user's functions called safely."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bridge.continuous.bounds import read_box
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Floats, as_floats
from bridge.core.errors import ModelError

MOST_GUESSED_INPUTS = 32


class Model:
    """``near`` is a state at which the functions may be tried, which also gives the number of states."""

    def __init__(self, plant: ControlProblem, near: Floats) -> None:
        self.plant, self.n = plant, len(near)
        if plant.n_states not in (None, self.n):
            raise ModelError(f"The plant has {plant.n_states} states, but was given {self.n}.")
        self.m = plant.n_inputs or _count_inputs(plant, near)
        self.inputs = read_box(plant.input_bounds, "input_bounds", self.m)
        self.states = read_box(plant.state_bounds, "state_bounds", self.n)

    def motion(self, x: Floats, u: Floats) -> Floats:
        return _checked(self.plant.dynamics, "dynamics", self.n, x, u)

    def cost(self, x: Floats, u: Floats) -> float:
        return float(_checked(self.plant.cost, "cost", 1, x, u)[0])

    def terminal(self, x: Floats) -> float:
        if (terminal := self.plant.terminal) is None or callable(terminal):
            return 0.0 if terminal is None else float(_checked(terminal, "terminal", 1, x)[0])
        error = x if self.plant.lq is None else x - self.plant.lq.term("reference")
        return float(error @ terminal @ error)

    def is_goal(self, x: Floats) -> bool:
        return self.plant.goal is not None and bool(_checked(self.plant.goal, "goal", 1, x)[0])


def describe_point(*point: Floats) -> str:
    return ", ".join(
        f"{name} = {np.array2string(part, separator=', ')}" for name, part in zip("xu", point, strict=False)
    )


def _checked(function: Callable[..., Any], name: str, size: int, *point: Floats) -> Floats:
    given = function(*(part.copy() for part in point))
    if isinstance(given, list | tuple):  # `[x[1], u]` mixes numbers and arrays of one entry
        given = [np.squeeze(part) if isinstance(part, np.ndarray) else part for part in given]
    result = as_floats(given, f"The result of {name}").ravel()
    if result.size != size:
        wanted = "a single number" if size == 1 else f"{size} numbers, one for each state"
        raise ModelError(f"{name} must return {wanted}, but returned {result.size} at {describe_point(*point)}.")
    if np.isnan(result).any():
        raise ModelError(f"{name} returned NaN at {describe_point(*point)}. Bound the states and inputs to its domain.")
    return result


def _count_inputs(plant: ControlProblem, x: Floats) -> int:
    """The fewest inputs that both functions accept."""
    for count in range(1, MOST_GUESSED_INPUTS + 1):
        u = read_box(plant.input_bounds, "input_bounds", count)
        try:
            with np.errstate(all="ignore"):
                plant.dynamics(x.copy(), np.zeros(count).clip(*u))
                plant.cost(x.copy(), np.zeros(count).clip(*u))
        except (IndexError, ValueError, ArithmeticError):
            continue
        return count
    raise ModelError(f"dynamics and cost fail at {describe_point(x)} for any number of inputs. Pass n_inputs=.")
