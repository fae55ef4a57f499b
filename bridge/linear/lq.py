"""The linear-quadratic problem."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.core.arrays import Floats, as_count, as_floats, as_number, entry, first_true, read_only, require_finite
from bridge.core.errors import ModelError
from bridge.core.frozen import Frozen
from bridge.core.text import counted
from bridge.linear.stage import Stage, symmetric

ASYMMETRY = 1e-8  # of a matrix's scale: beyond this it is a mistake, not round-off


class LQ(Frozen):
    """Minimise the sum of ``x'Qx + u'Ru + 2x'Nu`` subject to ``x+ = Ax + Bu``. Gains mean ``u = -Kx``.

    Parameters
    ----------
    A, B, Q, R, N
        Matrices of shapes (n, n), (n, m), (n, n), (m, m) and (n, m). A number does for a 1 by 1 matrix, and
        with one input ``B`` and ``N`` may be vectors.
    dt
        The sampling period, as in python-control. It is required, and does not scale the cost.
    discount
        The factor for each step, above 0 and at most 1 (the default).
    horizon, terminal
        The number of steps, and the matrix of the cost of the last state (default 0).
    """

    A: Floats
    B: Floats
    Q: Floats
    R: Floats
    N: Floats
    dt: float
    discount: float
    horizon: int | None
    terminal: Floats | None

    def __init__(
        self,
        A: ArrayLike,
        B: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        N: ArrayLike | None = None,
        *,
        dt: float | None = None,
        discount: float | None = None,
        horizon: int | None = None,
        terminal: ArrayLike | None = None,
    ) -> None:
        A, B = as_floats(A, "A"), as_floats(B, "B")
        n, m = len(A) if A.ndim else 1, B.shape[1] if B.ndim > 1 else 1
        if n == 1 and B.ndim == 1:
            m = len(B)
        if not (n and m):
            raise ModelError(f"A has shape {A.shape} and B {B.shape}, but a plant needs a state and an input.")
        if terminal is not None and horizon is None:
            raise ModelError("terminal= is the cost after the last step, so it needs horizon=.")
        if not 0 <= (discount := 1.0 if discount is None else as_number(discount, "discount")) <= 1:
            raise ModelError(f"discount must be from 0 to 1, but is {discount}.")
        self._set(
            A=read_matrix(A, "A", n, n),
            B=read_matrix(B, "B", n, m),
            Q=read_form(Q, "Q", n),
            R=read_form(R, "R", m),
            N=read_matrix(np.zeros((n, m)) if N is None else N, "N", n, m),
            dt=_read_period(dt),
            discount=discount,
            horizon=None if horizon is None else as_count(horizon, "horizon"),
            terminal=None
            if horizon is None
            else read_form(np.zeros((n, n)) if terminal is None else terminal, "terminal", n),
        )

    @property
    def criterion(self) -> str:
        return "infinite-horizon" if self.horizon is None else "finite-horizon"

    @property
    def n_states(self) -> int:
        return len(self.A)

    @property
    def n_inputs(self) -> int:
        return len(self.R)

    @property
    def stage(self) -> Stage:
        return Stage(self.A, self.B, self.Q, self.R, self.N)

    def __repr__(self) -> str:
        discount = "" if self.discount == 1 else f", discount {self.discount}"
        horizon = "" if self.horizon is None else f", horizon {self.horizon}"
        return (
            f"LQ({counted(self.n_states, 'state')}, {counted(self.n_inputs, 'input')}, dt {self.dt}{discount}{horizon})"
        )


def read_matrix(given: Any, name: str, rows: int, columns: int) -> Floats:
    matrix = as_floats(given, name)
    is_vector = matrix.ndim < 2 and min(rows, columns) == 1 and matrix.size == rows * columns
    if matrix.shape != (rows, columns) and not is_vector:
        advice = " Transpose it." if matrix.shape == (columns, rows) else ""
        advice = " For a diagonal matrix, use numpy.diag." if matrix.ndim < 2 and rows == columns else advice
        raise ModelError(f"{name} must have shape {rows, columns}, but has shape {matrix.shape}.{advice}")
    require_finite(matrix, name)
    return read_only(matrix.reshape(rows, columns).copy())


def read_form(given: Any, name: str, size: int) -> Floats:
    """A symmetric matrix, up to round-off."""
    matrix = read_matrix(given, name, size, size)
    if (matrix == matrix.T).all():
        return matrix
    root = np.sqrt(abs(matrix.diagonal()))
    allowed = ASYMMETRY * np.maximum(np.outer(root, root), abs(matrix)) + 1e-14 * abs(matrix).max()
    if (place := first_true(abs(matrix - matrix.T) > allowed)) is not None:
        raise ModelError(
            f"{name} must be symmetric, but {entry(name, place)} is {matrix[place]} and {entry(name, place[::-1])} is "
            f"{matrix.T[place]}. Correct the entry, or pass ({name} + {name}.T) / 2."
        )
    return read_only(symmetric(matrix))


def _read_period(dt: object) -> float:
    if dt is None:
        raise ModelError("dt is required: give the sampling period, or dt=1 if steps have no duration.")
    if dt is True:  # python-control's discrete time with no stated period
        return True
    if not 0 < (period := as_number(dt, "dt")) < np.inf:
        raise ModelError(f"dt must be a positive sampling period, but is {dt}. Sample a continuous-time plant first.")
    return period
