"""The algebra of one stage: dynamics ``Ax + Bu`` and cost ``x'Qx + u'Ru + 2x'Nu``."""

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats
from bridge.core.jit import kernel
from bridge.linear.kernels.dense import (
    add_product,
    copied,
    inverse,
    plus,
    product,
    scaled,
    solve_definite,
    squared_norm,
    symmetric,
    transposed,
    typical_eigenvalue,
)
from bridge.linear.kernels.units import hamiltonian

SHIFTS = 1.137, 0.611, 2.39  # times the typical pole. None is round, since a shift must miss the plant's own poles


@kernel
def in_input(
    A: Floats, B: Floats, Q: Floats, R: Floats, N: Floats, continuous: bool, discount: float, P: Floats
) -> tuple[Floats, Floats]:
    """The curvature and the slope of the Q function in the input."""
    weighted = product(transposed(B), P)
    if continuous:
        return R, plus(transposed(N), 1.0, weighted)
    return add_product(copied(R), discount, weighted, B), add_product(transposed(N), discount, weighted, A)


@kernel
def greedy(
    A: Floats, B: Floats, Q: Floats, R: Floats, N: Floats, continuous: bool, discount: float, P: Floats
) -> tuple[Floats, int, float]:
    """The greedy gain, with `solve_definite`'s verdict on the curvature."""
    curvature, slope = in_input(A, B, Q, R, N, continuous, discount, P)
    return solve_definite(curvature, slope)


@kernel
def cost_under(Q: Floats, R: Floats, N: Floats, K: Floats) -> Floats:
    effort = add_product(scaled(-2.0, transposed(N), 0.0), 1.0, R, K)
    return symmetric(add_product(copied(Q), 1.0, transposed(K), effort))


@kernel
def carry_back(A: Floats, B: Floats, Q: Floats, R: Floats, N: Floats, discount: float, P: Floats, K: Floats) -> Floats:
    """The cost of one step under K, and then ``x'Px``. Unlike in a Schur complement, K's error enters only squared."""
    loop = add_product(copied(A), -1.0, B, K)
    return symmetric(add_product(cost_under(Q, R, N, K), discount, transposed(loop), product(P, loop)))


@kernel
def carry_rounding(
    A: Floats, B: Floats, Q: Floats, R: Floats, N: Floats, discount: float, P: Floats, K: Floats, rounding: Floats
) -> Floats:
    """Given a quadratic form that covers the rounding in P, one that covers that of `carry_back`, to first order."""
    loop, gain = add_product(copied(A), -1.0, B, K), _sizes(K)
    future, effort = product(_sizes(P), add_product(_sizes(A), 1.0, _sizes(B), gain)), product(_sizes(R), gain)
    result = add_product(np.zeros(P.shape), discount, transposed(loop), product(rounding, loop))
    for j in range(P.shape[0]):
        terms = abs(Q[j, j])
        for i in range(P.shape[0]):
            terms += (abs(loop[i, j]) + ROUNDOFF * abs(A[i, j])) * future[i, j]
        for i in range(K.shape[0]):
            terms += gain[i, j] * (effort[i, j] + 2 * abs(N[j, i]))
        result[j, j] += 4 * ROUNDOFF * terms
    return result


@kernel
def cayley(
    A: Floats, B: Floats, Q: Floats, R: Floats, N: Floats, rate: float
) -> tuple[Floats, Floats, Floats, Floats, Floats, int]:
    """The discrete stage with the same P as a continuous one, and `solve_definite`'s verdict on R.

    Its state is (shift x - x') / sqrt(2 shift), and its next state has a plus. Then P's step is 2 x'P dx/dt exactly.
    """
    F, G, H, failed = without_inputs(A, B, Q, R, N)
    typical = typical_eigenvalue(hamiltonian(scaled(1.0, F, -rate / 2), G, H))
    shift, resolvent, least = 1.0, A, np.inf
    for factor in SHIFTS:
        trial = inverse(scaled(-1.0, A, factor * typical + rate / 2))
        size = squared_norm(trial) * (factor * typical) ** 2
        if size < least:
            shift, resolvent, least = factor * typical, trial, size
        if size < 300 * A.shape[0]:
            break
    root = (2 * shift) ** 0.5
    pushed, into_state = product(resolvent, B), scaled(root, transposed(resolvent), 0.0)
    cross = add_product(copied(N), 1.0, Q, pushed)
    effort = add_product(copied(R), 1.0, transposed(pushed), plus(cross, 1.0, N))
    form = scaled(root, product(into_state, product(Q, resolvent)), 0.0)
    transition = scaled(2 * shift, resolvent, -1.0)
    return transition, scaled(root, pushed, 0.0), symmetric(form), symmetric(effort), product(into_state, cross), failed


@kernel
def without_inputs(A: Floats, B: Floats, Q: Floats, R: Floats, N: Floats) -> tuple[Floats, Floats, Floats, int]:
    """A, G and H of the backup ``P -> H + A'P(I + GP)^-1 A``, and `solve_definite`'s verdict on R."""
    reach, failed, _ = solve_definite(R, transposed(B))
    cross = solve_definite(R, transposed(N))[0]
    return add_product(copied(A), -1.0, B, cross), product(B, reach), add_product(copied(Q), -1.0, N, cross), failed


@kernel
def _sizes(matrix: Floats) -> Floats:
    result = np.empty(matrix.shape)
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            result[i, j] = abs(matrix[i, j])
    return result
