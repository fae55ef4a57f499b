"""Solving a fixed policy's linear system by LU factorisation."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from bridge.core.arrays import Floats
from bridge.core.child import in_child_process
from bridge.core.monitor import Monitor
from bridge.finite.rows import Rows

SMALL = 150  # states, below which dense LU beats any setup for an iterative solver
BRIEF = 2e10  # operations of a factorisation that Ctrl-C can wait for


def suits_dense_lu(rows: Rows) -> bool:
    return rows.n_rows <= SMALL or len(rows.data) >= rows.n_rows**2 / 8


def solve_directly(rows: Rows, discount: float, given: Floats, monitor: Monitor) -> Floats:
    """Solve (I - discount P) x = given. If rounding makes that singular, return one sweep's progress."""
    dense = suits_dense_lu(rows)
    solve, size = _dense_lu if dense else _sparse_lu, rows.n_rows
    if size**3 <= BRIEF * (10 if dense else 0.1) or (not dense and size * _bandwidth(rows) ** 2 <= BRIEF):
        return solve(rows, discount, given)
    return in_child_process(monitor, solve, rows, discount, given)


def _bandwidth(rows: Rows) -> int:
    """The width of the band in a good order, which limits the fill that a factorisation needs."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    position = np.argsort(reverse_cuthill_mckee(rows.matrix(rows.n_rows)))
    return int(abs(position[rows.columns] - position.repeat(np.diff(rows.indptr))).max())


def _dense_lu(rows: Rows, discount: float, given: Floats) -> Floats:
    size = rows.n_rows
    matrix = np.zeros((size, size))
    matrix[np.arange(size).repeat(rows.indptr[1:] - rows.indptr[:-1]), rows.columns] = -discount * rows.data
    matrix.reshape(-1)[:: size + 1] += 1
    # The transpose needs no pivoting, which would mix the rows of states that cannot reach each other.
    factors, pivots, singular = lapack.dgetrf(matrix.T, overwrite_a=True)
    return given if singular else lapack.dgetrs(factors, pivots, given, trans=1)[0]


def _sparse_lu(rows: Rows, discount: float, given: Floats) -> Floats:
    from scipy.sparse.linalg import splu

    matrix = sparse.eye_array(rows.n_rows, format="csr") - discount * rows.matrix(rows.n_rows)
    try:
        return splu(matrix.T).solve(given, trans="T")
    except RuntimeError:  # SuperLU's "Factor is exactly singular"
        return given
