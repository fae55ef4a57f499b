"""The Riccati residual with about 20 more bits than float64, at the speed of BLAS.

A residual is a small difference of large terms. Computed plainly it is mostly rounding, and then neither refines a
solution nor says how wrong it is. A precise matrix here is the unevaluated sum of a high and a low one.
"""

import math

import numpy as np

from bridge.core.arrays import Floats
from bridge.core.jit import exact_kernel
from bridge.linear.kernels.dense import add_product, plus, product, scaled, transposed

PRECISE_ROUNDOFF = 2.0**-72
SPLITTER = 2.0**27 + 1

Precise = tuple[Floats, Floats]


@exact_kernel
def precise_residual(
    A: Floats, B: Floats, Q: Floats, R: Floats, N: Floats, continuous: bool, discount: float, P: Floats, K: Floats
) -> tuple[Floats, Floats]:
    """The residual of P as the cost of the gain K, and the slope of the Q function in the input at K.

    In continuous time ``discount`` is the rate.
    """
    gain, value, cross = _exactly(K), _exactly(P), _exactly(transposed(N))
    loop = _plus(_exactly(A), -1.0, _times(_exactly(B), gain))
    slope, carried = _plus(cross, -1.0, _times(_exactly(R), gain)), _times(value, loop)
    total = _plus(_exactly(Q), -1.0, _times(_flipped(gain), _plus(slope, 1.0, cross)))
    if continuous:
        total = _plus(_plus(total, 2.0, carried), -discount, value)
        slope = _plus(slope, 1.0, _times(_exactly(transposed(B)), value))
    else:
        total = _plus(_plus(total, discount, _times(_flipped(loop), carried)), -1.0, value)
        slope = _plus(slope, discount, _times(_exactly(transposed(B)), carried))
    total = _plus(total, 1.0, _flipped(total))
    return scaled(0.5, plus(total[0], 1.0, total[1]), 0.0), plus(slope[0], 1.0, slope[1])


@exact_kernel
def _exactly(matrix: Floats) -> Precise:
    return matrix, np.zeros(matrix.shape)


@exact_kernel
def _flipped(matrix: Precise) -> Precise:
    return transposed(matrix[0]), transposed(matrix[1])


@exact_kernel
def _plus(first: Precise, weight: float, second: Precise) -> Precise:
    """``first + weight * second``, by Dekker's product and Knuth's sum."""
    high, low = np.empty(first[0].shape), np.empty(first[0].shape)
    weight_head = SPLITTER * weight - (SPLITTER * weight - weight)
    for i in range(first[0].shape[0]):
        for j in range(first[0].shape[1]):
            left, factor = first[0][i, j], second[0][i, j]
            head, right = SPLITTER * factor - (SPLITTER * factor - factor), weight * factor
            lost = (weight_head * head - right) + weight_head * (factor - head) + (weight - weight_head) * factor
            high[i, j] = total = left + right
            part = total - left
            low[i, j] = (left - (total - part)) + (right - part) + (lost + first[1][i, j] + weight * second[1][i, j])
    return high, low


@exact_kernel
def _times(left: Precise, right: Precise) -> Precise:
    """The matrix product. Leading parts are so short that BLAS multiplies them exactly (Ozaki's scheme)."""
    bits = (53 - math.frexp(float(left[0].shape[1]))[1]) // 2
    first, second = _leading(left[0], bits), transposed(_leading(transposed(right[0]), bits))
    rest = product(first, plus(plus(right[0], -1.0, second), 1.0, right[1]))
    add_product(rest, 1.0, plus(plus(left[0], -1.0, first), 1.0, left[1]), plus(right[0], 1.0, right[1]))
    return product(first, second), rest


@exact_kernel
def _leading(matrix: Floats, bits: int) -> Floats:
    """``matrix`` rounded to ``bits`` bits below the largest entry of each row."""
    result = np.empty(matrix.shape)
    for i in range(matrix.shape[0]):
        largest = 0.0
        for j in range(matrix.shape[1]):
            largest = max(largest, abs(matrix[i, j]))
        lift = math.ldexp(0.75, math.frexp(largest)[1] + 54 - bits)
        for j in range(matrix.shape[1]):
            result[i, j] = (matrix[i, j] + lift) - lift
    return result
