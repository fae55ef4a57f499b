"""Calling a user's function on many points, however it was written. Its meaning is what it does on one point."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bridge.continuous.lanes import run_in_lanes
from bridge.core.arrays import Floats, as_floats
from bridge.core.errors import BridgeError, ModelError
from bridge.core.quiet import quietly

SAMPLES = 7
FEWEST_CHECKED, RECHECKED = 16, 2000  # points in a batch


class Batched:
    """Points are columns. The function is tried on arrays, then on `Lanes`, and is otherwise called point by point.

    A faster way is used only while it agrees with single calls. A function whose points drift, as a controller's do,
    may come to a branch at any time, so it is ``wary``: lanes come first, and arrays are checked in each call.
    """

    def __init__(self, function: Callable[..., Any], name: str, size: int, wary: bool = False) -> None:
        self.function, self.name, self.size, self.wary = function, name, size, wary
        self._way: Callable[..., Floats] | None = None
        self._large_calls = 0

    def at(self, *point: Floats) -> Floats:
        result = self._single(*point)
        if any(map(math.isnan, result.tolist())):
            raise self._not_a_number(*point)
        return result

    def __call__(self, *points: Floats) -> Floats:
        result = self.unchecked(*points)
        if (total := result.sum()) != total and (spoilt := np.isnan(result).any(axis=0)).any():
            raise self._not_a_number(*(each[:, spoilt.argmax()] for each in points))
        return result

    def unchecked(self, *points: Floats) -> Floats:
        """The result may hold NaN. Call it with NumPy's floating-point warnings off."""
        if not (count := points[0].shape[1]):
            return np.empty((self.size, 0))
        if self._way is not None:
            try:
                result = self._way(*points)
                self._large_calls += count >= RECHECKED
                is_due = (
                    self._way == self._on_arrays if self.wary else count >= RECHECKED and self._large_calls % 8 == 1
                )
                if not is_due or self._agrees(result, points, 2):
                    return result
            except BridgeError:
                raise
            except Exception:  # these points take a branch that the earlier ones did not
                pass
        if count < FEWEST_CHECKED:
            return self._one_by_one(*points)
        self._way, result = self._choose(points)
        return result

    def _choose(self, points: tuple[Floats, ...]) -> tuple[Callable[..., Floats], Floats]:
        self._single(*(each[:, 0] for each in points))
        on_arrays, in_lanes = (self._tried(way, points) for way in (self._on_arrays, self._in_lanes))
        if in_lanes is not None:
            is_plain = not self.wary and on_arrays is not None and _close(on_arrays, in_lanes)
            return self._on_arrays if is_plain else self._in_lanes, in_lanes
        return (self._one_by_one, self._one_by_one(*points)) if on_arrays is None else (self._on_arrays, on_arrays)

    def _tried(self, way: Callable[..., Floats], points: tuple[Floats, ...]) -> Floats | None:
        try:
            with quietly():
                result = way(*points)
        except Exception:
            return None
        return result if self._agrees(result, points, SAMPLES) else None

    def _agrees(self, result: Floats, points: tuple[Floats, ...], count: int) -> bool:
        chosen = (np.arange(1, count + 1) * 0.618034 % 1 * result.shape[1]).astype(int)
        chosen = np.append(chosen, [result[0].argmin(), result[0].argmax()])
        return _close(result[:, chosen], self._one_by_one(*(each[:, chosen] for each in points)))

    def _on_arrays(self, *points: Floats) -> Floats:
        """A lone number is refused: it may be a constant, but may as well be the norm of all the points together."""
        given, result = self.function(*[each.copy() for each in points]), np.empty((self.size, points[0].shape[1]))
        if isinstance(given, np.ndarray):
            return given.reshape(result.shape).astype(float, copy=False)
        for row, part in zip(result, given, strict=True):
            row[:] = part.reshape(-1)
        return result

    def _in_lanes(self, *points: Floats) -> Floats:
        return run_in_lanes(self.function, self.size, *points)

    def _one_by_one(self, *points: Floats) -> Floats:
        count, rows = points[0].shape[1], [each.T.copy() for each in points]
        try:
            return np.array(list(map(self.function, *rows)), float).reshape(count, self.size).T
        except Exception:  # go through them again, to name the point
            singles = map(self._single, *(each.T for each in points))
            return np.array(list(singles)).reshape(count, self.size).T

    def _single(self, *point: Floats) -> Floats:
        try:
            given = self.function(*(part.copy() for part in point))
        except (ArithmeticError, ValueError, IndexError) as error:
            if isinstance(error, BridgeError):
                raise
            raise ModelError(f"{self.name} raised {error!r} at {describe_point(*point)}.") from error
        if given is None:
            raise ModelError(f"{self.name} returned None at {describe_point(*point)}. It may lack a return.")
        if isinstance(given, list | tuple):  # `[x[1], u]` mixes numbers and arrays of one entry
            given = [part.squeeze() if type(part) is np.ndarray else part for part in given]
        try:
            result = as_floats(given, "It")
        except ModelError as error:
            raise ModelError(f"{self.name} returned {given!r} at {describe_point(*point)}. {error}") from None
        if result.size != self.size:
            wanted = "a single number" if self.size == 1 else f"{self.size} numbers, one for each state"
            raise ModelError(
                f"{self.name} must return {wanted}, but returned {result.size} at {describe_point(*point)}."
            )
        return result.ravel()

    def _not_a_number(self, *point: Floats) -> ModelError:
        advice = ", or return inf where a move is forbidden" if self.name == "cost" else ""
        return ModelError(
            f"{self.name} returned NaN at {describe_point(*point)}. Bound the problem to its domain{advice}."
        )


def describe_point(*point: Floats) -> str:
    return ", ".join(
        f"{name} = {np.array2string(part, separator=', ')}" for name, part in zip("xu", point, strict=False)
    )


def _close(first: Floats, second: Floats) -> bool:
    size = abs(second).max(axis=1, keepdims=True, where=np.isfinite(second), initial=0)
    return bool(
        ((first == second) | (abs(first - second) <= 1e-12 * size) | (np.isnan(first) & np.isnan(second))).all()
    )
