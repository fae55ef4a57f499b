"""The steady-state Kalman filter, by duality, and the LQG controller."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.core.arrays import Floats, as_floats
from bridge.core.errors import ModelError, NoSolutionError
from bridge.linear.lq import LQ
from bridge.linear.modes import UnreachedModeError, UnseenModeError
from bridge.linear.reading import read_covariance, read_matrix, read_vector
from bridge.linear.results import LQSolution
from bridge.linear.solvers import solve_by_default
from bridge.linear.stage import NoMinimumError


@dataclass(frozen=True, eq=False)
class KalmanFilter:
    """The filter ``Ax + Bu + L(y - Cx - Du)``, whose error has the covariance ``P``.

    In discrete time that predicts the next state. The present one, once y is in, is ``x + M(y - Cx - Du)``.
    ``poles`` are those of ``A - LC``, and ``error_estimate`` is the relative Frobenius error of ``P``.
    """

    L: Floats
    M: Floats
    P: Floats
    poles: Any
    error_estimate: float
    C: Floats
    D: Floats
    measurement_noise: Floats
    outputs: tuple[str, ...] | None  # the system's outputs that y is


def kalman(lq: LQ, C: ArrayLike | None = None, measurement_noise: ArrayLike | None = None) -> KalmanFilter:
    """The best linear filter for the plant and the ``noise`` of ``lq``, which is measured as ``y = Cx + v``.

    ``measurement_noise`` is the covariance of v, or in continuous time its intensity. For a problem made from a system,
    ``C`` defaults to that system's outputs, and rows that are among them keep their ``Du``.
    """
    if not isinstance(lq, LQ) or lq.horizon is not None:
        raise ModelError(f"A steady-state filter needs a bridge.LQ with no horizon, but was given {lq!r}.")
    if lq.noise is None or measurement_noise is None:
        raise ModelError("A filter needs two covariances: noise= in the LQ, and measurement_noise= here.")
    C, D, outputs = _read_measurement(lq, C)
    V = read_covariance(measurement_noise, "measurement_noise", len(C))
    try:
        dual = solve_by_default(LQ(lq.A.T, C.T, lq.noise, V, dt=lq.dt))
    except UnreachedModeError as error:
        raise NoSolutionError(f"No output sees {error.args[0]}, which does not decay. Add a sensor for it.") from None
    except UnseenModeError as error:
        raise NoSolutionError(
            f"No stable filter is optimal: no noise drives {error.args[0]}, which is on the stability boundary. "
            "Give it some."
        ) from None
    except NoMinimumError:
        raise ModelError("Some output is known exactly. Make measurement_noise positive definite.") from None
    M: Any = np.linalg.solve(C @ dual.P @ C.T + V, C @ dual.P).T if lq.dt else np.zeros(C.T.shape)
    return KalmanFilter(dual.K.T, M, dual.P, dual.poles, dual.error_estimate, C, D, V, outputs)


@dataclass(frozen=True, eq=False, repr=False)
class LQGController:
    """The optimal gain on the filter's estimate. It keeps no state: `simulate` or `to_control` carries the estimate.

    If ``delayed``, a move does not use the measurement of its own step.
    """

    solution: LQSolution
    filter: KalmanFilter
    delayed: bool

    @property
    def lq(self) -> LQ:
        return self.solution.lq

    @property
    def average_cost(self) -> float | None:
        """The long-run cost of a step, or of a unit of time. None with a discount."""
        if (informed := self.solution.average_cost) is None:
            return None
        K, (M, C, P), n = self.solution.K, (self.filter.M, self.filter.C, self.filter.P), self.lq.n_states
        return informed + float(
            np.trace(K.T @ self.solution.q_matrix[n:, n:] @ K @ (P if self.delayed else P - M @ C @ P))
        )

    def move(self, estimate: ArrayLike, y: ArrayLike) -> Floats:
        """The input, given the estimate from before the measurement ``y``."""
        x, surprise = self._read(estimate, y)
        return self.solution.feedforward - self.solution.K @ (x if self.delayed else x + self.filter.M @ surprise)

    def update(self, estimate: ArrayLike, y: ArrayLike, u: ArrayLike) -> Floats:
        """The next estimate or, in continuous time, its rate of change."""
        (x, surprise), lq, u = self._read(estimate, y), self.lq, read_vector(u, "u", self.lq.n_inputs)
        return lq.A @ x + lq.B @ u + lq.term("offset") + self.filter.L @ (surprise - self.filter.D @ u)

    def __repr__(self) -> str:
        return f"LQGController of {self.lq!r}"

    def _read(self, estimate: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        x = read_vector(estimate, "estimate", self.lq.n_states)
        return x, read_vector(y, "y", len(self.filter.C)) - self.filter.C @ x


def lqg(
    lq: LQ, C: ArrayLike | None = None, measurement_noise: ArrayLike | None = None, *, delayed: bool = False
) -> LQGController:
    """The best controller that sees only ``y = Cx + v``. The arguments are those of `kalman`.

    An output that depends on the input directly cannot inform that input, so such a controller is always ``delayed``.
    """
    estimator = kalman(lq, C, measurement_noise)
    return LQGController(solve_by_default(lq), estimator, delayed or bool(estimator.D.any()))


def _read_measurement(lq: LQ, given: ArrayLike | None) -> tuple[Floats, Floats, tuple[str, ...] | None]:
    signals = lq.signals
    if given is None and (signals is None or signals.C is None):
        raise ModelError("C is required: give the matrix of the measurement y = Cx.")
    C = as_floats(signals.C if given is None and signals else given, "C")
    C = read_matrix(C, "C", len(C) if C.ndim > 1 or (C.ndim and lq.n_states == 1) else 1, lq.n_states)
    rows: list[int] = []
    for row in C if signals is not None and signals.C is not None else ():
        rows += [int(index) for index in np.flatnonzero((row == signals.C).all(axis=1)) if index not in rows][:1]  # type: ignore[union-attr]
    if signals is None or len(rows) < len(C):
        return C, np.zeros((len(C), lq.n_inputs)), None
    D = np.zeros((len(C), lq.n_inputs)) if signals.D is None else signals.D[rows]
    return C, D, tuple(signals.outputs[row] for row in rows)
