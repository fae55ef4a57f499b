"""Solving a fixed policy's linear system by LU factorisation."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from bridge.core.arrays import Floats
from bridge.core.background import interruptibly
from bridge.core.monitor import Monitor
from bridge.finite.rows import Rows

SMALL = 150  # states, below which dense LU beats any setup for an iterative solver
INSTANT = 1000  # states, below which no factorisation keeps Ctrl-C waiting


def suits_dense_lu(rows: Rows) -> bool:
    return rows.n_rows <= SMALL or len(rows.data) >= rows.n_rows**2 / 8


def solve_directly(rows: Rows, discount: float, given: Floats, monitor: Monitor) -> Floats:
    """Solve (I - discount P) x = given. If rounding makes that singular, return one sweep's progress."""
    solve = _dense_lu if suits_dense_lu(rows) else _sparse_lu
    if rows.n_rows <= INSTANT:
        return solve(rows, discount, given)
    return interruptibly(lambda: solve(rows, discount, given), monitor)


def _dense_lu(rows: Rows, discount: float, given: Floats) -> Floats:
    size = rows.n_rows
    matrix = np.zeros((size, size), order="F")
    matrix[np.arange(size).repeat(rows.indptr[1:] - rows.indptr[:-1]), rows.columns] = -discount * rows.data
    matrix.T.reshape(-1)[:: size + 1] += 1
    _, _, solution, singular = lapack.dgesv(matrix, given, overwrite_a=True)
    return given if singular else solution


def _sparse_lu(rows: Rows, discount: float, given: Floats) -> Floats:
    matrix = sparse.eye_array(rows.n_rows, format="csr") - discount * rows.matrix(rows.n_rows)
    try:
        return splu(matrix.tocsc()).solve(given)
    except RuntimeError:  # SuperLU's "Factor is exactly singular"
        return given
