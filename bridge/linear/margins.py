"""How much an input's gain or phase may be off before the closed loop is unstable."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bridge.core.arrays import Floats, Poles
from bridge.linear.equation import Equation

ON_AXIS = 1e-6  # relative


class Margins(NamedTuple):
    """Any one input may be multiplied by a factor between the ``gain`` limits, or turned by ``phase`` degrees.

    They are NaN for a loop that is not stable.
    """

    gain: tuple[float, float]
    phase: float


def loop_margins(equation: Equation, K: Floats) -> Margins:
    """With T the closed loop from an input to its own feedback, a factor of 1 - 1 / T puts a pole on the boundary."""
    A, B = equation.stage[:2]
    loop, poles, through = A - B @ K, equation.poles(K), np.zeros((len(K), len(K)))
    if (poles.real.max() if equation.continuous else abs(poles).max() - 1) >= 0:
        return Margins((math.nan, math.nan), math.nan)
    if not equation.continuous:  # z = (1 + s) / (1 - s) takes the imaginary axis to the unit circle
        resolvent = np.linalg.inv(np.eye(len(A)) + loop)
        loop, through, B, K = np.eye(len(A)) - 2 * resolvent, -K @ resolvent @ B, 2 * resolvent @ B, K @ resolvent
    low, high, phase = -math.inf, math.inf, math.inf
    for b, k, d in zip(B.T, K, through.diagonal(), strict=True):
        whole = linalg.matrix_balance(np.block([[loop, b[:, None]], [k, 0]]), permute=False)[0]
        system = whole[:-1, :-1], whole[:-1, -1], whole[-1, :-1], d
        T = _responses(*system, -1.0, 0.0)
        factors = 1 - 1 / T.real[(abs(T.imag) <= ON_AXIS * abs(T)) & (abs(T) > 1e-14)]
        low, high = factors.max(where=factors < 1, initial=low), factors.min(where=factors > 1, initial=high)
        T = _responses(*system, 1.0, 1.0)
        phase = abs(np.angle(1 - 1 / T[abs(T.real - 0.5) <= ON_AXIS * abs(T)], deg=True)).min(initial=phase)
    return Margins((0.0 if abs(low) < 1e-12 else float(low), float(high)), float(phase))


def _responses(loop: Floats, b: Floats, k: Floats, d: float, sign: float, level: float) -> Poles:
    """T at zero, at infinity, and at the frequencies of the roots of T(s) + sign T(-s) = level."""
    n = len(loop)
    pencil = linalg.block_diag(loop, -loop, d * (1 + sign) - level)
    pencil[:-1, -1], pencil[-1, :-1] = np.tile(b, 2), np.concatenate([k, -sign * k])
    with np.errstate(all="ignore"):
        roots = linalg.eigvals(pencil, np.diag(np.arange(2 * n + 1) < 2 * n).astype(float))
        roots = roots[(abs(roots) < 1e12) & (roots.imag > 0) & (abs(roots.real) <= 1e-3 * roots.imag)]
    return np.array([d, *(d + k @ np.linalg.solve(1j * w * np.eye(n) - loop, b) for w in (0, *roots.imag))], complex)
