"""The Riccati backup as an operator for the core: plain for value iteration, and with Newton's step for Hewer."""

import math
from typing import NamedTuple

from bridge.core.arrays import ROUNDOFF, Floats
from bridge.linear.equation import Equation
from bridge.linear.kernels.dense import plus

TARGET = 1e-12  # the relative error at which to stop, if no tolerance is given


class RiccatiBackup(NamedTuple):
    image: Floats  # the best P that this backup gives
    error: float  # its estimated relative error
    settled: bool


class UnstableError(Exception):
    """A gain that must stabilise does not."""


def newton_step(equation: Equation, P: Floats, K: Floats | None = None) -> Floats | None:
    """The step to the cost of K, by default P's greedy gain, if that stabilises. To first order it is P's error."""
    residual, K = equation.residual(P, K)
    return equation.accumulate(K, residual)


def measured_error(equation: Equation, P: Floats) -> float:
    step = newton_step(equation, P)
    return math.inf if step is None else 2 * equation.relative(step, P) + 2 * ROUNDOFF


class RiccatiOperator:
    """The backup of value iteration. Its error is extrapolated while it is large, and measured at the end."""

    def __init__(self, equation: Equation, tol: float | None) -> None:
        self._equation, self._stage, self._target = equation, equation.in_steps(), tol or TARGET / 10
        self._change = self._least = math.inf
        self._idle, self._count, self._next_check = 0, 0, 0

    def backup(self, value: Floats) -> RiccatiBackup:
        image, _ = self._stage.backup(value)
        change = self._equation.relative(image - value, image)
        error = change / (1 - change / self._change) if change < self._change else change
        self._idle = 0 if change < self._least else self._idle + 1
        self._change, self._least, self._count = change, min(change, self._least), self._count + 1
        stalled = change == 0 or (self._idle > 20 + self._count / 4 and self._least < 1e-9)
        if not (stalled or (error <= self._target and self._count >= self._next_check)):
            return RiccatiBackup(image, max(error, 2 * self._target), False)
        self._next_check = self._count + self._count // 10
        error = measured_error(self._equation, image)
        return RiccatiBackup(image, error, stalled or error <= self._target)


class NewtonOperator:
    """A step of policy iteration: to the cost of the greedy gain, or of a fixed ``K``. That step is the error."""

    def __init__(self, equation: Equation, tol: float | None, K: Floats | None = None) -> None:
        self._equation, self._target, self._gain = equation, tol or TARGET, K
        self._least, self._idle = math.inf, 0

    def backup(self, value: Floats) -> RiccatiBackup:
        if (step := newton_step(self._equation, value, self._gain)) is None:
            raise UnstableError
        image = plus(value, 1.0, step)
        error = 2 * self._equation.relative(step, image) + 2 * ROUNDOFF
        self._least, self._idle = min(error, self._least), 0 if error < 0.9 * self._least else self._idle + 1
        stalled = self._idle >= (2 if self._least < 1e-6 else 100)
        return RiccatiBackup(image, error, stalled or error <= self._target)
