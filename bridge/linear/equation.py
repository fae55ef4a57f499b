"""The algebraic Riccati equation, in balanced coordinates."""

import math
from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Poles
from bridge.linear.kernels import doubling, units
from bridge.linear.kernels.dense import (
    add_product,
    eigenvalues,
    product,
    scaled,
    solve_definite,
    transposed,
)
from bridge.linear.kernels.precise import PRECISE_ROUNDOFF, precise_residual
from bridge.linear.kernels.stage import in_input
from bridge.linear.stage import ALIKE, Stage

BRIEF_WORK = 2**30  # in n**3, for one call of a kernel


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
        K, distinct = self.stage.greedy(P, self.continuous, self.discount)
        return K if distinct >= ALIKE else self._refined(P, K)[1]

    def residual(self, P: Floats, K: Floats | None = None) -> tuple[Floats, Floats]:
        """The residual of P as the cost of K, and K. By default, T P - P and the greedy gain."""
        if K is None:
            K, distinct = self.stage.greedy(P, self.continuous, self.discount)
            if distinct < ALIKE:
                return self._refined(P, K)
        return precise_residual(*self.stage, self.continuous, self.discount, P, K)[0], K

    def _refined(self, P: Floats, K: Floats) -> tuple[Floats, Floats]:
        """Even the best K in float64 then costs visibly more than the minimum, which is taken off the residual."""
        curvature, last = in_input(*self.stage, self.continuous, self.discount, P)[0], math.inf
        while True:
            residual, slope = precise_residual(*self.stage, self.continuous, self.discount, P, K)
            step = solve_definite(curvature, slope)[0]
            if not (size := abs(step).max()) < 0.9 * last:
                return residual - product(transposed(slope), step), K
            K, last = K + step, size

    def accumulate(self, K: Floats, cost: Floats) -> Floats | None:
        """The total of ``cost`` along the loop closed by K, to about four digits, or None if that is not stable."""
        total, stable = doubling.accumulate(
            self.stage.A, self.stage.B, self.continuous, self.discount, K, cost, doubling.MOST_DOUBLINGS
        )
        return total if stable else None

    def poles(self, K: Floats) -> Poles:
        """The eigenvalues of the real closed loop, with no discount, in this equation's unit of time."""
        return eigenvalues(add_product(self.stage.A.copy(), -1.0, self.stage.B, K))

    def margin(self, pole: Any) -> Any:
        """How far inside the region where the discounted cost converges a pole is, or each of an array."""
        return 1 - self.discount**0.5 * abs(pole)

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
        return self.stage.cayley(self.discount)

    def margin(self, pole: Any) -> Any:
        return self.discount / 2 - pole.real

    def onto_boundary(self, pole: complex) -> complex:
        return complex(self.discount / 2, pole.imag)
