"""The linear-quadratic problem about a path. Its stages are affine, over the change of state and a constant 1."""

import numpy as np

from bridge.core.arrays import Floats
from bridge.core.jit import kernel
from bridge.linear.kernels.dense import copied, solve_definite
from bridge.linear.kernels.stage import carry_back, in_input

SWEEPS = 100


@kernel
def local_stage(
    slope: Floats, curvature: Floats, defect: Floats, costate: Floats, damping: Floats
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """From the derivatives of a step's next state and cost. The ``costate`` weighs the curvature of the dynamics."""
    n, m = defect.size, damping.size
    A, B, Q = np.zeros((n + 1, n + 1)), np.zeros((n + 1, m)), np.zeros((n + 1, n + 1))
    R, N = np.zeros((m, m)), np.zeros((n + 1, m))
    A[n, n] = 1
    for i in range(n + m):
        for j in range(i, n + m):
            bend = curvature[n, i, j] / 2
            for k in range(n):
                bend += costate[k] * curvature[k, i, j] / 2
            if j < n:
                Q[i, j] = Q[j, i] = bend
            elif i < n:
                N[i, j - n] = bend
            else:
                R[i - n, j - n] = R[j - n, i - n] = bend + (damping[i - n] if i == j else 0.0)
    for i in range(n):
        A[i, n], Q[i, n], Q[n, i] = defect[i], slope[n, i] / 2, slope[n, i] / 2
        for j in range(n):
            A[i, j] = slope[i, j]
        for j in range(m):
            B[i, j], N[n, j] = slope[i, n + j], slope[n, n + j] / 2
    return A, B, Q, R, N


@kernel
def boxed_gain(curvature: Floats, slope: Floats, lower: Floats, upper: Floats) -> tuple[Floats, bool]:
    """The affine gain whose input at no change of state is the best in a box (Tassa, Mansard and Todorov).

    Inputs at a bound get no feedback. Also return whether the curvature in the others is positive.
    """
    m, last = slope.shape[0], slope.shape[1] - 1
    move, form, pull = np.zeros(m), copied(curvature), copied(slope)
    for _ in range(1 if m == 1 else SWEEPS):
        for i in range(m):
            rise = slope[i, last]
            for j in range(m):
                rise += curvature[i, j] * move[j]
            if curvature[i, i] > 0:
                move[i] = min(max(move[i] - rise / curvature[i, i], lower[i]), upper[i])
            elif not ((lower[i] == 0 and rise > 0) or (upper[i] == 0 and rise < 0)):
                return pull, False
    for i in range(m):
        if move[i] <= lower[i] or move[i] >= upper[i]:
            for j in range(m):
                pull[j, last] += form[j, i] * move[i]
                form[i, j] = form[j, i] = 0
            for j in range(last):
                pull[i, j] = 0
            form[i, i], pull[i, last] = 1, -move[i]
    gain, failed, _ = solve_definite(form, pull)
    return gain, not failed


@kernel
def condense(
    slope: Floats,
    curvature: Floats,
    defects: Floats,
    costates: Floats,
    damping: Floats,
    discount: float,
    forms: Floats,
    gains: Floats,
    response: Floats,
) -> bool:
    """The backward recursion from ``forms[-1]``, and then how a plan answers to corrections that cost v'v.

    The plan has a block (previous input, state) for each step, and the ``response``'s last column is the free plan.
    Return False if some stage has no minimum.
    """
    steps, m, n = gains.shape[0], gains.shape[1], defects.shape[1]
    roots = np.empty((steps, m, m))
    for t in range(steps - 1, -1, -1):
        A, B, Q, R, N = local_stage(slope[t], curvature[t], defects[t], costates[t], damping[t])
        bend, pull = in_input(A, B, Q, R, N, False, discount, forms[t + 1])
        K, failed, _ = solve_definite(bend, pull)
        if failed:
            return False
        _put(gains[t], K)
        _put(forms[t], carry_back(A, B, Q, R, N, discount, forms[t + 1], K))
        _put(roots[t], _root_of_inverse(bend, max(discount**t, 1e-12)))
    for t in range(steps):
        here, there = t * (n + m) + m, (t + 1) * (n + m)
        for i in range(m):
            response[there + i, -1] = -gains[t, i, n]
            for j in range(m):
                response[there + i, t * m + j] = roots[t, i, j]
            for j in range(n):
                for k in range(response.shape[1]):
                    response[there + i, k] -= gains[t, i, j] * response[here + j, k]
        for i in range(n):
            response[there + m + i, -1] = defects[t, i]
            for j in range(n + m):
                for k in range(response.shape[1]):
                    response[there + m + i, k] += slope[t, i, j] * response[here + j, k]
    return True


@kernel
def find_costates(
    slope: Floats, forms: Floats, gains: Floats, discount: float, change: Floats, forces: Floats
) -> Floats:
    """What a change of each next state costs, as seen from the step before it, given the constraints' ``forces``.

    ``change`` and ``forces`` have a block for each step. Forces go back along the closed loop, which is stable.
    """
    steps, m, n = gains.shape[0], gains.shape[1], gains.shape[2] - 1
    result, carried, earlier = np.empty((steps, n)), np.zeros(n), np.zeros(n)
    for t in range(steps - 1, -1, -1):
        for i in range(n):
            carried[i] += forces[t + 1, m + i]
            total = forms[t + 1, i, n]
            for j in range(n):
                total += forms[t + 1, i, j] * change[t + 1, m + j]
            result[t, i] = 2 * discount * total + carried[i] / max(discount**t, 1e-12)
        for i in range(n):
            earlier[i] = 0
            for k in range(n):
                earlier[i] += slope[t, k, i] * carried[k]
        for j in range(m):
            push = forces[t + 1, j]
            for k in range(n):
                push += slope[t, k, n + j] * carried[k]
            for i in range(n):
                earlier[i] -= gains[t, j, i] * push
        carried, earlier = earlier, carried
    return result


@kernel
def _put(target: Floats, source: Floats) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@kernel
def _root_of_inverse(form: Floats, weight: float) -> Floats:
    """A triangular S with ``S' (weight form) S = I``, by Gram and Schmidt."""
    m = form.shape[0]
    root = np.zeros((m, m))
    for j in range(m):
        root[j, j], square = 1.0, form[j, j]
        for k in range(j):
            overlap = 0.0
            for i in range(m):
                overlap += root[i, k] * form[i, j]
            square -= weight * overlap**2
            for i in range(m):
                root[i, j] -= weight * overlap * root[i, k]
        for i in range(m):
            root[i, j] /= (weight * square) ** 0.5
    return root
