"""Reading users' numbers and arrays, with errors that name the argument."""

import math
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bridge.core.errors import ModelError

Floats = NDArray[np.float64]
Poles = NDArray[np.complex128]
Singles = NDArray[np.float32]
Indices = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
A = TypeVar("A", bound=NDArray[Any])

FLOAT = np.dtype(float)
ROUNDOFF = 2.0**-53  # the largest relative error of one float64 operation


def on_host(given: Any) -> Any:
    """A CuPy array or sparse matrix as its NumPy or SciPy twin. Anything else passes through."""
    return given.get() if type(given).__module__.startswith("cupy") else given


def as_floats(given: object, name: str) -> Floats:
    """Return ``given`` as float64, sharing its memory where possible."""
    if type(given) is np.ndarray and given.dtype is FLOAT:
        return given
    try:
        array = np.asarray(on_host(given))
        if array.dtype.kind not in "biufO":
            raise TypeError(f"found entries of type {array.dtype}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"{name} must be a rectangular array of real numbers: {error}") from None


def as_indices(given: object, name: str) -> Indices:
    """Return ``given`` as integers. Floats pass if they are whole."""
    if isinstance(given, np.ndarray) and given.dtype.kind in "iu":
        return given.astype(np.intp, copy=False)
    numbers = as_floats(given, name)
    if (place := first_true(~((numbers == np.floor(numbers)) & (abs(numbers) < 2**53)))) is not None:
        raise ModelError(f"{name} must hold whole numbers, but {entry(name, place)} is {numbers[place]}.")
    return numbers.astype(np.intp)


def as_number(given: object, name: str) -> float:
    if isinstance(given, np.ndarray) and given.ndim == 0:
        given = given.item()
    if isinstance(given, bool) or not isinstance(given, float | int | Real) or math.isnan(given):
        raise ModelError(f"{name} must be a number, but is {given!r}.")
    return float(given)


def as_count(given: object, name: str, least: int = 0) -> int:
    number = as_number(given, name)
    if not (number >= least and number.is_integer()):
        raise ModelError(f"{name} must be a whole number, at least {least}, but is {given!r}.")
    return int(number)


def require_finite(array: Floats, name: str) -> None:
    if (place := first_true(~np.isfinite(array))) is not None:
        raise ModelError(f"{entry(name, place)} is {array[place]}. Every entry must be a finite number.")


def at_time(per_step: Any, t: object) -> Any:
    if (time := as_count(t, "t")) >= len(per_step):
        raise ModelError(f"t must be from 0 to {len(per_step) - 1}, but is {t}.")
    return per_step[time]


def largest_finite(numbers: Floats) -> float:
    """The largest magnitude, leaving out the infinities of dead ends."""
    return float(abs(numbers).max(where=np.isfinite(numbers), initial=0))


def first_true(flags: Flags) -> tuple[int, ...] | None:
    """The position of the first true entry, if there is one."""
    if not flags.any():
        return None
    return tuple(int(axis) for axis in np.unravel_index(flags.argmax(), flags.shape))


def entry(name: str, place: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, place))}]" if place else name


def read_only(array: A) -> A:
    """A view that cannot be written through."""
    view = array.view()
    view.setflags(write=False)
    return view
