"""One step of a linear-quadratic problem, and its Bellman backup."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from bridge.core.arrays import Floats
from bridge.core.errors import ModelError


class Stage(NamedTuple):
    """Dynamics ``Ax + Bu`` and cost ``x'Qx + u'Ru + 2x'Nu``.

    An affine stage is one whose last state is the constant 1, so it needs no algebra of its own.
    """

    A: Floats
    B: Floats
    Q: Floats
    R: Floats
    N: Floats

    @property
    def cost(self) -> Floats:
        """The cost as one matrix over (x, u)."""
        return np.concatenate([np.concatenate([self.Q, self.N], 1), np.concatenate([self.N.T, self.R], 1)])

    def backup(self, P: Floats, discount: float = 1.0) -> tuple[Floats, Floats]:
        """The cost-to-go one step before ``x'Px``, and the gain of ``u = -Kx`` that attains it."""
        K = self.gain(P, discount)
        F = self.A - self.B @ K
        # The cost of K itself, rather than a Schur complement: an error in K then enters only squared.
        return symmetric(self.cost_under(K) + discount * (F.T @ P @ F)), K

    def gain(self, P: Floats, discount: float = 1.0) -> Floats:
        return minimiser(*self.in_input(P, discount), "R + B'PB")

    def in_input(self, P: Floats, discount: float) -> tuple[Floats, Floats]:
        """The curvature and the slope of the Q function in the input."""
        weighted = discount * (self.B.T @ P)
        return self.R + weighted @ self.B, self.N.T + weighted @ self.A

    def cost_under(self, K: Floats) -> Floats:
        cross = self.N @ K
        total: Floats = self.Q - cross - cross.T + K.T @ self.R @ K
        return total


class NoMinimumError(ModelError):
    """The cost is not strictly convex in the input."""


def minimiser(curvature: Floats, slope: Floats, name: str) -> Floats:
    """The K for which ``u = -Kx`` minimises ``u'(curvature)u + 2u'(slope)x``."""
    _, K, failed = lapack.dposv(curvature, slope)
    if failed:
        if not np.isfinite(curvature).all():
            raise np.linalg.LinAlgError("overflow")
        raise NoMinimumError(
            f"The cost has no unique minimum: {name} is not positive definite, first along input {failed - 1}. "
            "Some input is free or pays off without limit. Give every input a positive weight in R, and make "
            "[[Q, N], [N', R]] positive semidefinite."
        )
    return K


def symmetric(matrix: Floats) -> Floats:
    return (matrix + matrix.T) / 2
