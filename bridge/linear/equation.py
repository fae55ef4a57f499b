"""The algebraic Riccati equation, in balanced coordinates."""

import math
from collections.abc import Iterator
from copy import copy
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from bridge.core.arrays import Floats
from bridge.linear.kernels import doubling, units
from bridge.linear.kernels.dense import add_product, product, scaled, squared_norm, transposed, typical_eigenvalue
from bridge.linear.kernels.precise import PRECISE_ROUNDOFF, precise_residual
from bridge.linear.kernels.stage import cayley, in_input
from bridge.linear.stage import Stage, minimiser

Poles = NDArray[np.complex128]

ALIKE = 1e-4  # how distinct inputs must be for a plain solve to give the gain
MOST_REFINEMENTS = 60
BRIEF_WORK = 2**30  # in n**3, for one call of a kernel
SHIFTS = 1.137, 0.611, 2.39  # times the typical pole. None is round, since a shift must miss the plant's own poles


class Equation:
    """The equation of a discrete-time problem, after a change of units by powers of two, which is exact.

    Unscaled, a test of rank or of convergence would depend on whether lengths are in metres or microns.
    """

    continuous = False

    def __init__(self, stage: Stage, discount: float) -> None:
        *matrices, self.state_unit, self.input_unit, self.time_unit = units.balanced(*stage, self.continuous, discount)
        self.stage, self.discount = Stage(*matrices), discount * self.time_unit

    @cached_property
    def form_unit(self) -> Floats:
        return np.outer(self.state_unit, self.state_unit)

    def with_stage(self, stage: Stage) -> "Equation":
        """The equation of another stage, which is in these units already."""
        other = copy(self)
        other.stage = stage
        return other

    def in_steps(self) -> Stage:
        """The discrete stage with the same P and no discount."""
        if self.discount == 1:
            return self.stage
        root = self.discount**0.5
        return self.stage._replace(A=root * self.stage.A, B=root * self.stage.B)

    def doublings(self, terminal: float = 0.0, every: bool = False) -> Iterator[Floats]:
        """Yield the cost-to-go over ever more steps before the cost ``terminal * x'x``, until it stops changing.

        With a terminal cost, R need not be invertible, and the limit stabilises even modes that Q does not see.
        """
        A, G, H = (self.in_steps().before(terminal) if terminal else self.in_steps()).without_inputs()
        times = 1 if every else min(max(1, BRIEF_WORK // len(A) ** 3), doubling.MOST_DOUBLINGS)
        for _ in range(0, doubling.MOST_DOUBLINGS, times):
            A, G, H, changing = doubling.double(A, G, H, times)
            yield scaled(1.0, H, terminal) if terminal else H
            if not changing:
                return

    def gain(self, P: Floats) -> Floats:
        """The greedy gain. It is refined if inputs act so alike that the curvature loses digits."""
        curvature, slope = in_input(*self.stage, self.continuous, self.discount, P)
        K, distinct = minimiser(curvature, slope, self.continuous)
        last = math.inf
        for _ in range(MOST_REFINEMENTS if distinct < ALIKE else 0):
            step = minimiser(curvature, precise_residual(*self.stage, self.continuous, self.discount, P, K)[1])[0]
            if not (size := abs(step).max()) < 0.9 * last:
                break
            K, last = K + step, size
        return K

    def residual(self, P: Floats, K: Floats | None = None) -> tuple[Floats, Floats]:
        """The residual of P as the cost of K, and K. By default, T P - P and the greedy gain."""
        if K is not None:
            return precise_residual(*self.stage, self.continuous, self.discount, P, K)[0], K
        curvature, slope = in_input(*self.stage, self.continuous, self.discount, P)
        K, distinct = minimiser(curvature, slope, self.continuous)
        if distinct >= ALIKE:
            return self.residual(P, K)
        residual, slope = precise_residual(*self.stage, self.continuous, self.discount, P, K := self.gain(P))
        return residual - product(transposed(slope), minimiser(curvature, slope)[0]), K  # even a rounded K costs more

    def accumulate(self, K: Floats, cost: Floats) -> Floats | None:
        """The total of ``cost`` along the loop closed by K, to about six digits, or None if that is not stable."""
        total, stable = doubling.accumulate(self.stage.A, self.stage.B, self.continuous, self.discount, K, cost)
        return total if stable else None

    def poles(self, K: Floats) -> Poles:
        """The eigenvalues of the real closed loop, with no discount, in this equation's unit of time."""
        loop = add_product(self.stage.A.copy(), -1.0, self.stage.B, K)
        if not squared_norm(loop) < math.inf:
            raise np.linalg.LinAlgError("overflow")
        real, imaginary, _, _, failed = lapack.dgeev(loop.T, 0, 0, 70 * len(loop), 1)
        if failed:
            raise np.linalg.LinAlgError("the poles did not converge")
        poles = real.astype(complex)
        poles.imag = imaginary
        poles.sort()
        return poles

    def margin(self, poles: Poles) -> Floats:
        """How far inside the region where the discounted cost converges each pole is."""
        return 1 - self.discount**0.5 * abs(poles)

    def onto_boundary(self, pole: complex) -> complex:
        return complex(pole / (abs(pole) * self.discount**0.5))

    def relative(self, change: Floats, P: Floats) -> float:
        return units.relative_size(change, P, self.stage.Q, self.state_unit)

    def unseen_error(self, P: Floats, margin: float) -> float:
        """The relative error in P that even the precise residual is too coarse to show."""
        return PRECISE_ROUNDOFF * (1 + self.relative(self.stage.Q, P)) / max(margin, 2.0**-53)

    def in_user_units(self, P: Floats, K: Floats) -> tuple[Floats, Floats]:
        return units.in_user_units(P, K, self.state_unit, self.input_unit)


class ContinuousEquation(Equation):
    """The equation in continuous time, whose ``discount`` is a rate."""

    continuous = True

    def in_steps(self) -> Stage:
        """The Cayley transform. Sampling would solve a different problem."""
        A, G, H = self.stage.without_inputs(continuous=True)
        typical = typical_eigenvalue(units.hamiltonian(scaled(1.0, A, -self.discount / 2), G, H))
        stages = []
        for factor in SHIFTS:
            stages.append(stage := Stage(*cayley(*self.stage, self.discount, factor * typical)))
            if squared_norm(stage.A) < 1e3 * len(A):
                return stage
        return min(stages, key=lambda stage: np.nan_to_num(squared_norm(stage.A), nan=np.inf))

    def margin(self, poles: Poles) -> Floats:
        return self.discount / 2 - poles.real

    def onto_boundary(self, pole: complex) -> complex:
        return complex(self.discount / 2, pole.imag)
