"""Checking the options that every MDP constructor takes."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from bridge.core.arrays import Flags, Floats, Indices, as_count, as_floats, as_number, entry, first_true
from bridge.core.errors import ModelError
from bridge.finite.kernels.intake import NEGLIGIBLE_NEGATIVE, ROW_SUM_TOLERANCE
from bridge.finite.labels import Labels

CRITERION = {"discount", "horizon", "average"}  # the options that say how the future counts


class Options(TypedDict, total=False):
    """See `bridge.MDP`."""

    discount: float | None
    average: bool
    horizon: int | None
    terminal: ArrayLike | Mapping[Any, float] | None
    goal: Iterable[Hashable] | None
    allowed: ArrayLike | None
    initial: ArrayLike | Mapping[Any, float] | None


def read_criterion(options: Options) -> tuple[str, float, int | None]:
    """The criterion's name, the discount and the horizon."""
    discount, horizon, average = options.get("discount"), options.get("horizon"), options.get("average", False)
    if not isinstance(average, bool | np.bool_):
        raise ModelError(f"average must be True or False, but is {average!r}.")
    if options.get("terminal") is not None and horizon is None:
        raise ModelError("terminal= is the value after the last step, so it needs horizon=.")
    if average:
        for name in ("discount", "horizon", "goal"):
            if options.get(name) is not None:
                raise ModelError(f"average=True counts every step alike, for ever, so it conflicts with {name}=.")
        return "average-reward", 1.0, None
    if discount is None and horizon is None:
        raise ModelError("Say how the future counts: give discount= (1 for the plain total), horizon= or average=True.")
    if not 0 <= (number := 1.0 if discount is None else as_number(discount, "discount")) <= 1:
        raise ModelError(f"discount must be from 0 to 1, but is {discount}.")
    if horizon is not None:
        return "finite-horizon", number, as_count(horizon, "horizon")
    return "discounted" if number < 1 else "total-reward", number, None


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


def read_per_state(given: Any, name: str, states: Labels, infinity: float = np.nan) -> Floats:
    """A new array of one number for each state, finite or ``infinity``. States missing from a mapping get 0."""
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
    if (place := first_true(~np.isfinite(numbers) & (numbers != infinity))) is not None:
        raise ModelError(f"{name} is {numbers[place]} at {states.describe(place[0])}. Give a finite number.")
    return numbers


def read_distribution(given: Any, name: str, states: Labels) -> Floats:
    chances = read_per_state(given, name, states)
    if (place := first_true(chances < NEGLIGIBLE_NEGATIVE)) is not None:
        raise ModelError(f"{name} is {chances[place]} at {states.describe(place[0])}. Give a number from 0 to 1.")
    chances = chances.clip(min=0)
    if abs((total := chances.sum()) - 1) > ROW_SUM_TOLERANCE:
        raise ModelError(f"{name} must be a distribution, but sums to {total:.10g}. Divide it by its sum.")
    chances /= total
    return chances


def read_terminal(given: Any, states: Labels, goal: Indices) -> Floats:
    terminal = np.zeros(len(states)) if given is None else read_per_state(given, "terminal", states)
    terminal[goal] = 0  # the episode ended there before the horizon could
    return terminal


def overridden(stored: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """A file's options, with the user's in their place. An average excludes the other criteria, and they exclude it."""
    dropped = (
        {"discount", "horizon", "terminal"}
        if options.get("average")
        else {"average"}
        if options.keys() & CRITERION
        else set()
    )
    return {name: entry for name, entry in stored.items() if name not in dropped} | dict(options)
