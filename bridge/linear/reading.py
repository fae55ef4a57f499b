"""Reading users' matrices and vectors, each of which may have one copy for each step."""

import math
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, as_floats, as_number, entry, first_true, require_finite
from bridge.core.errors import ModelError
from bridge.linear.kernels.dense import squared_norm
from bridge.linear.stage import is_indefinite

ASYMMETRY = 1e-8  # of a matrix's scale: beyond this it is a mistake, not round-off


def plant_sizes(A: Floats, B: Floats) -> tuple[int, int]:
    n, m = A.shape[-2] if A.ndim > 1 else A.size, B.shape[-1] if B.ndim > 1 else 1
    if n == 1 and B.ndim == 1:
        m = len(B)
    if not (n and m):
        raise ModelError(f"A has shape {A.shape} and B {B.shape}, but a plant needs a state and an input.")
    return n, m


def read_matrix(given: Any, name: str, rows: int, columns: int, varying: bool = False) -> Floats:
    """A copy in C order. If ``varying``, it may be a stack."""
    matrix = as_floats(given, name)
    if matrix.shape == (rows, columns) and squared_norm(copy := matrix.copy()) < math.inf:
        return copy
    is_vector = matrix.ndim < 2 and min(rows, columns) == 1 and matrix.size == rows * columns
    if not (is_vector or matrix.shape == (rows, columns) or (varying and matrix.shape[1:] == (rows, columns))):
        advice = " Transpose it." if matrix.shape == (columns, rows) else ""
        advice = " For a diagonal matrix, use numpy.diag." if matrix.ndim < 2 and rows == columns else advice
        advice = (
            " A stack of matrices, one for each step, needs horizon=." if matrix.ndim == 3 and not varying else advice
        )
        raise ModelError(f"{name} must have shape {rows, columns}, but has shape {matrix.shape}.{advice}")
    require_finite(matrix, name)
    return matrix.reshape(rows, columns).copy() if is_vector else matrix.copy()


def read_vector(given: Any, name: str, size: int, varying: bool = False) -> Floats:
    """A copy of shape (size,), from a row or a column too. If ``varying``, it may have a row for each step."""
    vector = as_floats(given, name)
    require_finite(vector, name)
    if vector.size == size and vector.squeeze().ndim <= 1:
        return vector.flatten()
    if varying and (vector.shape[1:] == (size,) or (vector.ndim == 1 and size == 1)):
        return vector.reshape(-1, size).copy()
    also = f", or a row of {size} for each step" if varying else ""
    raise ModelError(f"{name} must have shape ({size},){also}, but has shape {vector.shape}.")


def read_form(given: Any, name: str, size: int, varying: bool = False) -> Floats:
    """A symmetric matrix, up to round-off."""
    matrix = read_matrix(given, name, size, size, varying)
    if matrix.tobytes() == matrix.mT.tobytes():
        return matrix
    root = np.sqrt(abs(matrix.diagonal(0, -2, -1)))
    scale = np.maximum(root[..., None] * root[..., None, :], abs(matrix))
    if (place := first_true(abs(matrix - matrix.mT) > ASYMMETRY * scale + 1e-14 * abs(matrix).max())) is not None:
        mirror = *place[:-2], place[-1], place[-2]
        raise ModelError(
            f"{name} must be symmetric, but {entry(name, place)} is {matrix[place]} and {entry(name, mirror)} is "
            f"{matrix[mirror]}. Correct the entry, or pass ({name} + {name}.T) / 2."
        )
    return np.ascontiguousarray((matrix + matrix.mT) / 2)


def read_covariance(given: Any, name: str, size: int, varying: bool = False) -> Floats:
    covariance = read_form(given, name, size, varying)
    for each in covariance.reshape(-1, size, size):
        if is_indefinite(each):
            raise ModelError(
                f"{name} must be a covariance, but has the negative eigenvalue {np.linalg.eigvalsh(each)[0]:.3g}. "
                "For noise that enters through a matrix G, pass G @ G.T."
            )
    return covariance


def read_period(dt: object) -> float:
    if dt is None:
        raise ModelError("dt is required: give the sampling period, or dt=0 for continuous time.")
    if dt is True:  # python-control's discrete time with no stated period
        return True
    if not 0 <= (period := as_number(dt, "dt")) < math.inf:
        raise ModelError(f"dt must be a positive sampling period, or 0 for continuous time, but is {dt}.")
    return period


def read_discount(dt: float, discount: object, rate: object) -> tuple[float, float]:
    """The factor for each step and the rate, of which the time base leaves one to be given."""
    if dt and rate is not None:
        raise ModelError("discount_rate= is for continuous time. With dt > 0, give discount=exp(-rate * dt).")
    if not dt and discount is not None and as_number(discount, "discount") != 1:
        raise ModelError("discount= is for discrete time. With dt=0, give discount_rate=, which is per unit time.")
    if not 0 <= (discount := 1.0 if discount is None else as_number(discount, "discount")) <= 1:
        raise ModelError(f"discount must be from 0 to 1, but is {discount}.")
    if not 0 <= (rate := 0.0 if rate is None else as_number(rate, "discount_rate")) < math.inf:
        raise ModelError(f"discount_rate must be finite and at least 0, but is {rate}.")
    return discount, rate


def read_duration(given: object, name: str) -> float:
    if not 0 < (duration := as_number(given, name)) < math.inf:
        raise ModelError(f"{name} must be a positive, finite time, but is {given}.")
    return duration


def whole_steps(duration: float, step: float, name: str) -> int:
    if abs((steps := round(duration / step)) * step - duration) > 1e-9 * duration:
        raise ModelError(f"{name} is {duration:g}, which is not a whole number of steps of {step:g}. Change the step.")
    return steps
