"""Boxes on states, inputs and rates."""

from typing import Any, NamedTuple

import numpy as np

from bridge.core.arrays import Floats, as_floats, first_true, read_only
from bridge.core.errors import ModelError


class Box(NamedTuple):
    lower: Floats
    upper: Floats

    def excess(self, points: Floats) -> float:
        """The most by which any of the rows lies outside."""
        finite = points[np.isfinite(points).all(axis=1)]
        return float(np.maximum(finite - self.upper, self.lower - finite).max(initial=0))


def length_of(given: Any) -> int | None:
    """The size that a pair of bounds implies, if either is a list."""
    sides = given if _is_pair(given) else ()
    return next((len(side) for side in sides if isinstance(side, tuple | list) or np.ndim(side) == 1), None)


def read_box(given: Any, name: str, size: int) -> Box:
    """``(lower, upper)``. Each is a number or one for each component, and None or an infinity is no bound."""
    given = (None, None) if given is None else given
    if not _is_pair(given):
        raise ModelError(f"{name} must be a pair (lower, upper), such as ([-1], [1]), but is {given!r}.")
    lower, upper = _side(given[0], f"{name}[0]", size, -np.inf), _side(given[1], f"{name}[1]", size, np.inf)
    if (place := first_true(~(lower <= upper) | (lower == np.inf) | (upper == -np.inf))) is not None:
        raise ModelError(
            f"{name} leaves no room for component {place[0]}: its lower bound is {lower[place]} and its upper bound "
            f"{upper[place]}. Give all the lower bounds first, and then all the upper ones."
        )
    return Box(lower, upper)


def _is_pair(given: Any) -> bool:
    return (isinstance(given, tuple | list) or (isinstance(given, np.ndarray) and given.ndim > 0)) and len(given) == 2


def _side(given: Any, name: str, size: int, missing: float) -> Floats:
    if isinstance(given, tuple | list):
        given = [missing if entry is None else entry for entry in given]
    side = as_floats(missing if given is None else given, name)
    if side.ndim and (side.size != size or side.squeeze().ndim > 1):
        raise ModelError(f"{name} must be a number or have shape ({size},), but has shape {side.shape}.")
    return read_only(np.broadcast_to(side.ravel(), size).copy())
