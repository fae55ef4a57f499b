"""Matrix arithmetic with about 20 more bits than float64, at the speed of BLAS.

A Riccati residual is a small difference of large terms. Computed plainly it is mostly rounding, and then
neither refines a solution nor says how wrong it is.
"""

from typing import NamedTuple

import numpy as np

from bridge.core.arrays import Floats

PRECISE_ROUNDOFF = 2.0**-72


class Precise(NamedTuple):
    """The unevaluated sum ``high + low``."""

    high: Floats
    low: Floats

    @classmethod
    def of(cls, matrix: Floats) -> "Precise":
        return cls(matrix, np.zeros(matrix.shape))

    @property
    def T(self) -> "Precise":
        return Precise(self.high.T, self.low.T)

    def times(self, other: "Precise") -> "Precise":
        """The matrix product. Leading parts are so short that BLAS multiplies them exactly (Ozaki's scheme)."""
        bits = (53 - self.high.shape[1].bit_length()) // 2
        left, right = _leading(self.high, 1, bits), _leading(other.high, 0, bits)
        rest = left @ ((other.high - right) + other.low) + ((self.high - left) + self.low) @ (other.high + other.low)
        return Precise(left @ right, rest)

    def scaled(self, factor: float) -> "Precise":
        if factor == 1:
            return self
        column = Precise(self.high.reshape(-1, 1), self.low.reshape(-1, 1))
        return Precise(*(part.reshape(self.high.shape) for part in column.times(Precise.of(np.array([[factor]])))))

    def plus(self, other: "Precise") -> "Precise":
        total = self.high + other.high
        part = total - self.high
        return Precise(total, (self.high - (total - part)) + (other.high - part) + (self.low + other.low))

    def rounded(self) -> Floats:
        return self.high + self.low


def _leading(matrix: Floats, axis: int, bits: int) -> Floats:
    """``matrix`` rounded to ``bits`` bits below the largest entry along ``axis``."""
    lift = np.ldexp(0.75, np.frexp(abs(matrix).max(axis=axis, keepdims=True))[1] + (54 - bits))
    leading: Floats = (matrix + lift) - lift
    return leading
