"""Changing a problem's units by powers of two, which is exact, and measuring errors in both sets of units."""

import math

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats
from bridge.core.jit import kernel
from bridge.linear.kernels.dense import balancing, product, squared_norm, transposed


@kernel
def balanced(
    A: Floats, B: Floats, Q: Floats, R: Floats, N: Floats, continuous: bool, rate: float
) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats, Floats, float]:
    """The stage in units where inputs cost about 1 and the Hamiltonian matrix is balanced; and those units.

    They are of the states, of the inputs and, if the stage is ``continuous``, of time, which makes rates at most 1.
    """
    n, u = A.shape[0], _input_units(B, Q, R)
    x = np.empty(n)
    for i in range(n):
        x[i] = 1
    reach = rescaled(B, x, 1.0, u, 1.0)
    links = hamiltonian(A, product(reach, transposed(reach)), Q)
    for i in range(2 * n):
        links[i, i] = 0
    if squared_norm(links) < np.inf:
        scale = balancing(links)[0]
        for i in range(n):
            x[i] = _power_of_two(math.sqrt(scale[n + i]) / math.sqrt(scale[i]))
    fastest, time = rate / 2, 1.0
    if continuous:
        for i in range(2 * n):
            for j in range(2 * n):
                fastest = max(fastest, abs(A[i % n, i % n] if i == j else links[i, j]))
        root = _power_of_two(fastest**-0.5) if 0 < fastest < np.inf else 1.0
        time = root * root
        for j in range(u.size):
            u[j] /= root
    plant = rescaled(A, x, -1.0, x, time), rescaled(B, x, -1.0, u, time)
    cost = rescaled(Q, x, 1.0, x, time), rescaled(R, u, 1.0, u, time), rescaled(N, x, 1.0, u, time)
    return plant[0], plant[1], cost[0], cost[1], cost[2], x, u, time


@kernel
def hamiltonian(A: Floats, G: Floats, H: Floats) -> Floats:
    n = A.shape[0]
    result = np.empty((2 * n, 2 * n))
    for i in range(n):
        for j in range(n):
            result[i, j], result[i, n + j] = A[i, j], -G[i, j]
            result[n + i, j], result[n + i, n + j] = -H[i, j], -A[j, i]
    return result


@kernel
def rescaled(matrix: Floats, row_unit: Floats, row_power: float, column_unit: Floats, factor: float) -> Floats:
    result = np.empty(matrix.shape)
    for i in range(matrix.shape[0]):
        row_factor = factor * (row_unit[i] if row_power > 0 else 1 / row_unit[i])
        for j in range(matrix.shape[1]):
            result[i, j] = row_factor * matrix[i, j] * column_unit[j]
    return result


@kernel
def in_user_units(P: Floats, K: Floats, state_unit: Floats, input_unit: Floats) -> tuple[Floats, Floats]:
    per_state = np.empty(state_unit.size)
    for i in range(state_unit.size):
        per_state[i] = 1 / state_unit[i]
    return rescaled(P, per_state, 1.0, per_state, 1.0), rescaled(K, input_unit, 1.0, per_state, 1.0)


@kernel
def relative_size(change: Floats, P: Floats, Q: Floats, unit: Floats) -> float:
    """The Frobenius norm of a change relative to P's: in balanced units or the user's, whichever is more.

    A P below the rounding of Q is zero, as far as the data can say.
    """
    worst = 0.0
    for in_users in range(2):
        largest, part, whole = 5e-324, 0.0, 0.0
        for measuring in range(2):
            for i in range(unit.size):
                for j in range(unit.size):
                    factor = 1 / unit[i] / unit[j] if in_users else 1.0
                    size = (abs(P[i, j]) + ROUNDOFF * abs(Q[i, j])) * factor
                    if measuring:
                        part, whole = part + (change[i, j] * factor / largest) ** 2, whole + (size / largest) ** 2
                    else:
                        largest = max(largest, size)
        if part != 0:
            worst = max(worst, math.sqrt(part / whole)) if part + whole < np.inf else np.inf
    return worst


@kernel
def _input_units(B: Floats, Q: Floats, R: Floats) -> Floats:
    """A free input is measured by the cost of the state that it causes."""
    units = np.empty(R.shape[0])
    for j in range(units.size):
        caused = moved = dearest = 0.0
        for i in range(Q.shape[0]):
            caused, moved, dearest = caused + B[i, j] ** 2 * abs(Q[i, i]), moved + B[i, j] ** 2, max(dearest, Q[i, i])
        units[j] = _power_of_two((abs(R[j, j]) or caused or dearest * moved or moved or 1.0) ** -0.5)
    return units


@kernel
def _power_of_two(number: float) -> float:
    return math.ldexp(0.5, math.frexp(number)[1])
