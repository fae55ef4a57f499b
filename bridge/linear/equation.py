"""The algebraic Riccati equation, in balanced coordinates."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from bridge.core.arrays import ROUNDOFF, Floats
from bridge.linear.precise import PRECISE_ROUNDOFF, Precise
from bridge.linear.stage import Stage, minimiser, symmetric

Poles = NDArray[np.complex128]
MOST_DOUBLINGS = 60


class Equation:
    """The equation of a discrete-time problem, after a change of units by powers of two, which is exact.

    Unscaled, a test of rank or of convergence would depend on whether lengths are in metres or microns.
    """

    def __init__(self, stage: Stage, discount: float) -> None:
        self.discount = discount
        self.state_unit, self.input_unit = x, u = _units(stage)
        self.form_unit = np.outer(x, x)
        self.stage = Stage(
            stage.A * x / x[:, None],
            stage.B * u / x[:, None],
            stage.Q * self.form_unit,
            stage.R * np.outer(u, u),
            stage.N * np.outer(x, u),
        )

    @cached_property
    def undiscounted(self) -> Stage:
        """The stage with the same solution and no discount."""
        root = self.discount**0.5
        return self.stage._replace(A=root * self.stage.A, B=root * self.stage.B)

    def gain(self, P: Floats) -> Floats:
        return self._greedy(P)[0]

    def residual(self, P: Floats) -> tuple[Floats, Floats]:
        """T P - P, and the greedy gain."""
        K, excess = self._greedy(P)
        feedback, loop = self._closed_by(K)
        cost = feedback.T.times(Precise.of(self.stage.cost).times(feedback))
        future = loop.T.times(Precise.of(P).times(loop)).scaled(self.discount)
        return symmetric(future.plus(Precise.of(-P)).plus(cost).rounded() - excess), K

    def _greedy(self, P: Floats) -> tuple[Floats, Floats | float]:
        """The greedy gain, and how much more than the minimum it costs in a step.

        That matters only if inputs act so alike that R + B'PB loses digits. The gain is then refined.
        """
        curvature, slope = self.stage.in_input(P, self.discount)
        K = minimiser(curvature, slope, "R + B'PB")
        if len(K) == 1 or (lapack.dpotrf(curvature)[0].diagonal() ** 2 / curvature.diagonal()).min() > 1e-4:
            return K, 0.0
        last, inputs = np.inf, Precise.of(self.stage.cost[len(P) :])
        for _ in range(MOST_DOUBLINGS):
            feedback, loop = self._closed_by(K)
            future = Precise.of(self.stage.B.T).times(Precise.of(P).times(loop)).scaled(self.discount)
            gradient = inputs.times(feedback).plus(future).rounded()
            step = minimiser(curvature, gradient, "R + B'PB")
            if not (size := abs(step).max()) < 0.9 * last:
                break
            K, last = K + step, size
        return K, gradient.T @ step

    def _closed_by(self, K: Floats) -> tuple[Precise, Precise]:
        """The maps from x to (x, u), and to the next state."""
        feedback = Precise.of(np.concatenate([np.eye(K.shape[1]), -K]))
        return feedback, Precise.of(np.concatenate(self.stage[:2], 1)).times(feedback)

    def accumulate(self, K: Floats, cost: Floats) -> Floats | None:
        """The total of a step's ``cost`` along the loop closed by K, or None if that is not stable.

        This is Smith's method for the Lyapunov equation: each pass doubles the steps that are summed.
        """
        power = self.undiscounted.A - self.undiscounted.B @ K
        for _ in range(MOST_DOUBLINGS):
            cost = cost + power.T @ cost @ power
            power = power @ power
            if (size := np.vdot(power, power)) < 1e-12:
                return symmetric(cost)
            if not size < 1e100:
                break
        return None

    def poles(self, K: Floats) -> Poles:
        """The eigenvalues of the real closed loop, with no discount."""
        return np.sort(np.linalg.eigvals(self.stage.A - self.stage.B @ K).astype(complex))

    def margin(self, poles: Poles) -> Floats:
        """How far inside the region where the discounted cost converges each pole is."""
        return 1 - self.discount**0.5 * abs(poles)

    def onto_boundary(self, pole: complex) -> complex:
        return complex(pole / (abs(pole) * self.discount**0.5))

    def relative(self, change: Floats, P: Floats) -> float:
        """The Frobenius norm of a change relative to P's: here or in the user's units, whichever is more."""
        floor = ROUNDOFF * abs(self.stage.Q)  # a P below this is zero, as far as the data can say
        return max(_ratio(change, abs(P) + floor), _ratio(change / self.form_unit, (abs(P) + floor) / self.form_unit))

    def unseen_error(self, P: Floats, poles: Poles) -> float:
        """The relative error in P that even the precise residual is too coarse to show."""
        return PRECISE_ROUNDOFF * self.relative(abs(P) + abs(self.stage.Q), P) / max(self.margin(poles).min(), ROUNDOFF)

    def in_user_units(self, P: Floats, K: Floats) -> tuple[Floats, Floats]:
        return P / self.form_unit, K * self.input_unit[:, None] / self.state_unit


def _ratio(part: Floats, whole: Floats) -> float:
    if not (size := whole.max()):
        return np.inf if part.any() else 0.0
    return float(np.linalg.norm(part / size) / np.linalg.norm(whole / size))


def _units(stage: Stage) -> tuple[Floats, Floats]:
    """Units in which each input costs about 1, and the Hamiltonian matrix is balanced."""
    A, B, Q, R, _ = map(abs, stage)
    n, weight = len(A), R.diagonal()
    if not weight.all():  # a free input is measured by the cost of the state that it causes
        caused = np.einsum("ij,i,ij->j", B, Q.diagonal(), B)
        weight = np.where(weight > 0, weight, np.where(caused > 0, caused, (Q.max() or 1.0) * (B * B).sum(axis=0)))
    input_unit = _power_of_two(np.where(weight > 0, weight, 1.0) ** -0.5)
    B = B * input_unit
    hamiltonian = np.empty((2 * n, 2 * n), order="F")
    hamiltonian[:n, :n], hamiltonian[:n, n:], hamiltonian[n:, :n], hamiltonian[n:, n:] = A, B @ B.T, Q, A.T
    np.fill_diagonal(hamiltonian, 0)
    if not np.isfinite(hamiltonian).all():
        return np.ones(n), input_unit
    scale = lapack.dgebal(hamiltonian, scale=1, permute=0, overwrite_a=1)[3]
    return _power_of_two(np.sqrt(scale[:n]) / np.sqrt(scale[n:])), input_unit


def _power_of_two(numbers: Floats) -> Floats:
    return np.ldexp(0.5, np.frexp(numbers)[1])
