"""Checking the options that every MDP constructor takes."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from bridge.core.arrays import Flags, Floats, Indices, as_floats, as_number, entry, first_true
from bridge.core.errors import ModelError
from bridge.finite.kernels.intake import ROW_SUM_TOLERANCE
from bridge.finite.labels import Labels


class Options(TypedDict, total=False):
    """See `bridge.MDP`."""

    discount: float | None
    horizon: int | None
    terminal: ArrayLike | Mapping[Any, float] | None
    goal: Iterable[Hashable] | None
    allowed: ArrayLike | None
    initial: ArrayLike | Mapping[Any, float] | None


def read_discount(discount: object, horizon: int | None) -> float:
    if discount is None:
        if horizon is None:
            raise ModelError("Say how the future counts: give discount= (such as 0.99), or horizon=.")
        return 1.0
    number = as_number(discount, "discount")
    if not (0 <= number < 1 or (number == 1 and horizon is not None)):
        raise ModelError(f"discount must be at least 0 and below 1 (or 1, with a horizon), but is {discount}.")
    return number


def goal_list(goal: Iterable[Hashable] | None) -> list[Any]:
    if goal is None:
        return []
    if isinstance(goal, str) or not isinstance(goal, Iterable):
        raise ModelError(f"goal must be a list of states, but is {goal!r}. For one state, write goal=[{goal!r}].")
    return list(goal)


def read_goal(goal: Iterable[Hashable] | None, states: Labels) -> Indices:
    return np.array(sorted({states.index(label) for label in goal_list(goal)}), np.intp)


def read_allowed(allowed: ArrayLike | None, states: Labels, actions: Labels) -> Flags | None:
    if allowed is None:
        return None
    is_boolean = isinstance(allowed, np.ndarray) and allowed.dtype == bool
    flags = np.asarray(allowed) if is_boolean else as_floats(allowed, "allowed")
    if flags.shape != (len(states), len(actions)):
        raise ModelError(f"allowed must have shape (S, A) = {len(states), len(actions)}, but has shape {flags.shape}.")
    if not is_boolean and (place := first_true((flags != 0) & (flags != 1))) is not None:
        raise ModelError(f"{entry('allowed', place)} is {flags[place]}, but must be True or False.")
    return flags.astype(bool, copy=False)


def read_per_state(given: Any, name: str, states: Labels) -> Floats:
    """A new array of one finite number for each state. States missing from a mapping get 0."""
    if isinstance(given, Mapping):
        numbers = np.zeros(len(states))
        for label, number in given.items():
            numbers[states.index(label)] = as_number(number, f"{name}[{label!r}]")
    else:
        numbers = as_floats(given, name).copy()
    if numbers.shape != (len(states),):
        raise ModelError(
            f"{name} must have one number for each state, shape ({len(states)},), but has shape {numbers.shape}. "
            "A dict from states to numbers also does."
        )
    if (place := first_true(~np.isfinite(numbers))) is not None:
        raise ModelError(f"{name} is {numbers[place]} at {states.describe(place[0])}. Give a finite number.")
    return numbers


def read_distribution(given: Any, name: str, states: Labels) -> Floats:
    chances = read_per_state(given, name, states)
    if (place := first_true(chances < 0)) is not None:
        raise ModelError(f"{name} is {chances[place]} at {states.describe(place[0])}. Give a number from 0 to 1.")
    if abs((total := chances.sum()) - 1) > ROW_SUM_TOLERANCE:
        raise ModelError(f"{name} must be a distribution, but sums to {total:.10g}. Divide it by its sum.")
    chances /= total
    return chances


def read_terminal(given: Any, states: Labels, goal: Indices) -> Floats:
    terminal = np.zeros(len(states)) if given is None else read_per_state(given, "terminal", states)
    terminal[goal] = 0  # the episode ended there before the horizon could
    return terminal
