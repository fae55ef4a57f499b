"""The Riccati backup as an operator for the core: plain for value iteration, and with Newton's step for Hewer."""

import math
from typing import NamedTuple

from bridge.core.arrays import ROUNDOFF, Floats
from bridge.linear.equation import Equation

TARGET = 1e-13  # the relative error at which to stop, if no tolerance is given


class RiccatiBackup(NamedTuple):
    image: Floats
    answer: Floats  # the best P that this backup gives
    error: float  # the estimated relative error of the answer
    settled: bool


class UnstableError(Exception):
    """A gain that theory says must stabilise does not, so the problem has no stabilising solution."""


def newton_step(equation: Equation, P: Floats) -> tuple[Floats, Floats | None]:
    """The residual, and the step to the cost of P's greedy gain, if that stabilises. To first order, P's error."""
    residual, K = equation.residual(P)
    return residual, equation.accumulate(K, residual)


class RiccatiOperator:
    """The backup of value iteration. Its error is extrapolated while it is large, and measured at the end."""

    def __init__(self, equation: Equation, tol: float | None) -> None:
        self._equation, self._target = equation, tol or TARGET
        self._change = self._least = math.inf
        self._idle, self._count, self._next_check = 0, 0, 0

    def backup(self, value: Floats) -> RiccatiBackup:
        image, _ = self._equation.undiscounted.backup(value)
        change = self._equation.relative(image - value, image)
        error = change / (1 - change / self._change) if change < self._change else change
        self._idle = 0 if change < self._least else self._idle + 1
        self._change, self._least, self._count = change, min(change, self._least), self._count + 1
        stalled = change == 0 or (self._idle > 20 + self._count / 4 and self._least < 1e-9)
        if not (stalled or (error <= self._target and self._count >= self._next_check)):
            return RiccatiBackup(image, image, max(error, 2 * self._target), False)
        self._next_check = self._count + self._count // 10
        _, step = newton_step(self._equation, image)
        error = math.inf if step is None else 2 * self._equation.relative(step, image) + 2 * ROUNDOFF
        return RiccatiBackup(image, image, error, stalled or error <= self._target)


class NewtonOperator:
    """The backup of policy iteration. Its error is the step to the greedy gain's cost, which is the answer."""

    def __init__(self, equation: Equation, tol: float | None) -> None:
        self._equation, self._target = equation, tol or TARGET
        self._least, self._idle = math.inf, 0

    def backup(self, value: Floats) -> RiccatiBackup:
        residual, step = newton_step(self._equation, value)
        if step is None:
            raise UnstableError
        error = 2 * self._equation.relative(step, value + step) + 2 * ROUNDOFF
        self._least, self._idle = min(error, self._least), 0 if error < 0.9 * self._least else self._idle + 1
        stalled = self._idle >= (2 if self._least < 1e-6 else 100)
        return RiccatiBackup(value + residual, value + step, error, stalled or error <= self._target)
