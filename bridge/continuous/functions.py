"""Matrices and python-control systems as functions of (x, u), whose components are numbers or arrays."""

from typing import Any

import numpy as np

from bridge.core.arrays import Floats, as_floats
from bridge.linear.lq import LQ
from bridge.linear.reading import plant_sizes, read_form, read_matrix


class LinearDynamics:
    def __init__(self, A: Any, B: Any, offset: Floats | None = None) -> None:
        self.sizes = n, m = plant_sizes(as_floats(A, "A"), as_floats(B, "B"))
        self.A, self.B = read_matrix(A, "A", n, n), read_matrix(B, "B", n, m)
        self.offset = np.zeros(n) if offset is None else offset

    def __call__(self, x: Any, u: Any) -> Floats:
        return ((self.A @ x + self.B @ u).T + self.offset).T


class QuadraticCost:
    def __init__(self, Q: Any, R: Any, N: Any = None) -> None:
        self.sizes = n, m = len(np.atleast_1d(as_floats(Q, "Q"))), len(np.atleast_1d(as_floats(R, "R")))
        Q, R, N = (
            read_form(Q, "Q", n),
            read_form(R, "R", m),
            read_matrix(np.zeros((n, m)) if N is None else N, "N", n, m),
        )
        self.matrices, self.form = (Q, R, N), np.block([[Q, N], [N.T, R]])
        self.centre, self.slope, self.constant = np.zeros(n + m), np.zeros(n + m), 0.0

    @classmethod
    def of(cls, lq: LQ) -> "QuadraticCost":
        cost = cls(lq.Q, lq.R, lq.N)
        cost.centre = np.concatenate([lq.term("reference"), lq.term("input_reference")])
        cost.slope, cost.constant = np.concatenate([lq.term("q"), lq.term("r")]), float(lq.term("constant"))
        return cost

    def __call__(self, x: Any, u: Any) -> Floats:
        both = np.concatenate([x, u]).T
        error = both - self.centre
        return (error @ self.form * error).sum(axis=-1) + 2 * both @ self.slope + self.constant


class SystemDynamics:
    """The update function of a nonlinear python-control system, with its parameters, at time 0."""

    def __init__(self, system: Any) -> None:
        self.system = system

    def __call__(self, x: Any, u: Any) -> Any:
        return self.system.updfcn(0, x, u, self.system.params)
