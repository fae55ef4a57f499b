"""Running code that was written for one point on many at once.

A `Lanes` holds one number for each point, and behaves as a single number. So ``np.sum(x**2)`` and ``x @ Q @ x`` mean
what their author meant, and an ``if`` that the points answer differently splits them into two runs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bridge.core.arrays import Flags, Floats

MOST_BRANCHES = 200
ELEMENTWISE = np.where, np.clip, np.interp, np.round, np.sinc, np.isclose, np.zeros_like, np.ones_like


class Split(BaseException):
    """The points disagree on a condition. It is no `Exception`, so that the user's code cannot catch it."""


class Lanes(NDArrayOperatorsMixin):
    def __init__(self, numbers: Any) -> None:
        self.numbers = numbers

    def __array_ufunc__(self, function: Any, method: str, *arguments: Any, out: Any = None, **options: Any) -> Any:
        if method != "__call__" or any(np.ndim(each) for each in arguments if not isinstance(each, Lanes)):
            boxed = (np.array(each, object) if isinstance(each, Lanes) else each for each in arguments)
            return getattr(function, method)(*boxed, **options)
        return Lanes(function(*map(_numbers, arguments), **options))

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function not in ELEMENTWISE:
            return NotImplemented
        return Lanes(function(*map(_numbers, arguments), **options))

    def __getattr__(self, name: str) -> Any:
        """On an array of objects, ``np.sin`` calls each one's ``sin``."""
        if not isinstance(function := vars(np).get(name), np.ufunc):
            raise AttributeError(name)
        return lambda *others: function(self, *others)

    def __bool__(self) -> bool:
        if self.numbers.all() or not self.numbers.any():
            return bool(self.numbers[0])
        raise Split(self.numbers != 0)


def run_in_lanes(function: Callable[..., Any], size: int, *points: Floats) -> Floats:
    """Each of ``points`` has a row for each component. So has the result, of which there must be ``size``."""
    result = np.empty((size, points[0].shape[1]))
    waiting: list[Any] = [slice(None)]
    for _ in range(MOST_BRANCHES):
        chosen = waiting.pop()
        try:
            parts = _flat(function(*(np.array([Lanes(row) for row in each[:, chosen]], object) for each in points)))
        except Split as split:
            side: Flags = split.args[0]
            waiting += [np.arange(result.shape[1])[chosen][half] for half in (side, ~side)]
        else:
            for row, part in zip(result, parts, strict=True):
                row[chosen] = _numbers(part)
        if not waiting:
            return result
    raise ValueError("too many branches")


def _numbers(given: Any) -> Any:
    given = given[()] if isinstance(given, np.ndarray) else given
    return given.numbers if isinstance(given, Lanes) else given


def _flat(given: Any) -> list[Any]:
    if isinstance(given, list | tuple | np.ndarray):
        return [part for each in (given.flat if isinstance(given, np.ndarray) else given) for part in _flat(each)]
    return [given]
