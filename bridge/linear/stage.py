"""One step of a linear-quadratic problem, and its Bellman backup."""

from typing import Any, NamedTuple

import numpy as np

from bridge.core.arrays import Floats
from bridge.core.errors import ModelError
from bridge.linear.kernels import stage as kernels
from bridge.linear.kernels.dense import scaled

ALIKE = 1e-4  # how distinct inputs must be for a plain solve to give the gain
INDEFINITE = 1e-12  # of the largest eigenvalue: a negative one that is smaller is round-off


class Stage(NamedTuple):
    """Dynamics ``Ax + Bu`` and cost ``x'Qx + u'Ru + 2x'Nu``, as writable C-ordered arrays for the kernels.

    An affine stage is one whose last state is the constant 1, so it needs no algebra of its own.
    """

    A: Floats
    B: Floats
    Q: Floats
    R: Floats
    N: Floats

    @classmethod
    def of(cls, dynamics: Floats, cost: Floats) -> "Stage":
        """From `dynamics` and `cost`."""
        n = len(dynamics)
        return cls(*map(np.array, (dynamics[:, :n], dynamics[:, n:], cost[:n, :n], cost[n:, n:], cost[:n, n:])))

    @property
    def dynamics(self) -> Floats:
        """The dynamics as one matrix over (x, u)."""
        return np.concatenate([self.A, self.B], 1)

    @property
    def cost(self) -> Floats:
        """The cost as one matrix over (x, u)."""
        return np.concatenate([np.concatenate([self.Q, self.N], 1), np.concatenate([self.N.T, self.R], 1)])

    def gain(self, P: Floats, continuous: bool = False, discount: float = 1.0) -> Floats:
        """The greedy K of ``u = -Kx``."""
        K, failed, distinct = kernels.greedy(*self, continuous, discount, P)
        if not failed and distinct >= ALIKE:
            return K
        # Inputs act so alike that B'PB drowns R. Along its axes they are apart.
        curvature, unit = with_unit_diagonal(kernels.in_input(*self, continuous, discount, P)[0])
        turn = np.linalg.eigh(curvature)[1] / unit[:, None] if np.isfinite(curvature).all() else np.eye(len(K))
        turned = Stage(self.A, self.B @ turn, self.Q, turn.T @ self.R @ turn, self.N @ turn)
        K, failed, _ = kernels.greedy(*turned, continuous, discount, P)
        is_weighed = np.linalg.eigvalsh(with_unit_diagonal(self.R)[0])[0] > INDEFINITE  # or rounding could pass for R
        return turn @ K if is_weighed and not failed else self.greedy(P, continuous, discount)[0]

    def greedy(self, P: Floats, continuous: bool, discount: float) -> tuple[Floats, float]:
        """That gain, and how distinct the inputs are, from 0 to 1."""
        K, failed, distinct = kernels.greedy(*self, continuous, discount, P)
        if failed:
            is_finite = np.isfinite(kernels.in_input(*self, continuous, discount, P)[0]).all()
            raise _no_minimum(failed, continuous) if is_finite else np.linalg.LinAlgError("overflow")
        return K, distinct

    def cayley(self, rate: float) -> "Stage":
        """The discrete stage with the same P as this continuous one. Sampling would solve a different problem."""
        A, B, Q, R, N, failed = kernels.cayley(*self, rate)
        if failed:
            raise _no_minimum(failed, continuous=True)
        return Stage(A, B, Q, R, N)

    def backup(self, P: Floats, discount: float = 1.0) -> tuple[Floats, Floats]:
        """The cost-to-go one step before ``x'Px``, and the gain that attains it."""
        K = self.gain(P, False, discount)
        return kernels.carry_back(*self, discount, P, K), K

    def cost_under(self, K: Floats) -> Floats:
        return kernels.cost_under(self.Q, self.R, self.N, K)

    def without_inputs(self, continuous: bool = False) -> tuple[Floats, Floats, Floats]:
        """A, G and H: the dynamics with no cross term, ``B R^-1 B'`` and the state's cost."""
        A, G, H, failed = kernels.without_inputs(*self)
        if failed:
            raise _no_minimum(failed, continuous)
        return A, G, H

    def before(self, terminal: float) -> "Stage":
        """The stage whose cost-to-go is this one's less ``terminal * x'x``."""
        cost = self.cost + terminal * self.dynamics.T @ self.dynamics
        stage = Stage.of(self.dynamics, cost)
        return stage._replace(Q=scaled(1.0, stage.Q, -terminal))

    def q_matrix(self, P: Any, continuous: bool, discount: float) -> Any:
        """The Q function over (x, u), or in continuous time the Hamiltonian. P may be a cvxpy variable."""
        dynamics, state = self.dynamics, np.eye(*self.dynamics.shape)
        if continuous:
            return self.cost + dynamics.T @ P @ state + state.T @ P @ (dynamics - discount * state)
        return self.cost + discount * (dynamics.T @ P @ dynamics)


class NoMinimumError(ModelError):
    """The cost is not strictly convex in the input."""


def is_indefinite(form: Floats) -> bool:
    """Whether a symmetric matrix has a negative eigenvalue that round-off does not explain, whatever the units."""
    weights = np.linalg.eigvalsh(with_unit_diagonal(form)[0])
    return bool(weights[0] < -INDEFINITE * abs(weights).max())


def with_unit_diagonal(form: Floats) -> tuple[Floats, Floats]:
    unit = np.sqrt(abs(form.diagonal()))
    unit[unit == 0] = unit.max() or 1
    return form / np.outer(unit, unit), unit


def square_root(form: Floats) -> Floats:
    """A matrix S with ``S S' = form``, for a form that is positive semidefinite up to round-off."""
    normal, unit = with_unit_diagonal(form)
    weights, axes = np.linalg.eigh(normal)
    return (unit * (form.diagonal() > 0))[:, None] * axes * np.sqrt(weights.clip(0))


def _no_minimum(failed: int, continuous: bool) -> NoMinimumError:
    name = "R" if continuous else "R + B'PB"
    return NoMinimumError(
        f"The cost has no unique minimum: {name} is not positive definite, first along input {failed - 1}. "
        "Some input is free or pays off without limit. Give every input a positive weight in R, and make "
        "[[Q, N], [N', R]] positive semidefinite."
    )
