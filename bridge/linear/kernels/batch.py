"""Many small Riccati equations in one call, by the kernels that solve one."""

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats
from bridge.core.jit import kernel, signed
from bridge.linear.kernels import doubling, stage, units
from bridge.linear.kernels.dense import plus, scaled, squared_norm
from bridge.linear.kernels.precise import precise_residual

DOUBLINGS = 16  # a closed loop that needs more is too near the boundary to go unexamined
MOST_STEPS = 3  # of Newton's


@kernel
def solve_each(
    start: int,
    stop: int,
    As: Floats,
    Bs: Floats,
    Qs: Floats,
    Rs: Floats,
    Ns: Floats,
    continuous: bool,
    discount: float,
    target: float,
    Ps: Floats,
    Ks: Floats,
    errors: Floats,
) -> None:
    """A problem that is at all delicate keeps an infinite error, and is left to the full solver."""
    for index in range(start, stop):
        A, B, Q, R, N, x, u, time = units.balanced(
            As[index], Bs[index], Qs[index], Rs[index], Ns[index], continuous, discount
        )
        rate, failed = discount * time, 0
        if continuous:
            F, E, W, V, M, failed = stage.cayley(A, B, Q, R, N, rate)
        else:
            F, E, W, V, M = scaled(rate**0.5, A, 0.0), scaled(rate**0.5, B, 0.0), Q, R, N
        F, G, H, singular = stage.without_inputs(F, E, W, V, M)
        P, error = doubling.double(F, G, H, signed(DOUBLINGS))[2], np.inf
        K, unbounded, distinct = stage.greedy(A, B, Q, R, N, continuous, rate, P)
        for _ in range(0 if failed or singular else MOST_STEPS):
            residual = precise_residual(A, B, Q, R, N, continuous, rate, P, K)[0]
            step, stable = doubling.accumulate(A, B, continuous, rate, K, residual, signed(DOUBLINGS))
            P = plus(P, 1.0, step)
            error = 2 * units.relative_size(step, P, Q, x) + 2 * ROUNDOFF if stable else np.inf
            K, unbounded, distinct = stage.greedy(A, B, Q, R, N, continuous, rate, P)
            if not target < error < 1e-3:
                break
        is_plain = not unbounded and distinct >= 1e-4 and error <= target and squared_norm(P) < 1e16
        P, K = units.in_user_units(P, K, x, u)
        errors[index] = error if is_plain else np.inf
        for i in range(len(P)):
            for j in range(len(P)):
                Ps[index, i, j] = P[i, j]
            for j in range(len(K)):
                Ks[index, j, i] = K[j, i]
