"""The structure-preserving doubling algorithm: value iteration, 2**k steps at a time."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from bridge.core.arrays import Floats
from bridge.linear.equation import MOST_DOUBLINGS
from bridge.linear.stage import Stage, minimiser, symmetric


def doublings(stage: Stage, terminal: float) -> Iterator[Floats]:
    """Yield the cost-to-go over 1, 2, 4, ... steps before the cost ``terminal * x'x``, until it stops changing.

    With a terminal cost, R need not be invertible, and the limit stabilises even modes that Q does not see.
    """
    A, B, Q, R, N = stage
    n, identity = len(A), np.eye(len(A))
    if terminal:
        Q, R, N = Q + terminal * (A.T @ A - identity), R + terminal * (B.T @ B), N + terminal * (A.T @ B)
    solved = minimiser(R, np.concatenate([B.T, N.T], 1), "R + B'B")
    A, G, H = A - B @ solved[:, n:], B @ solved[:, :n], Q - N @ solved[:, n:]
    yield H + terminal * identity
    for _ in range(MOST_DOUBLINGS):
        _, _, solved, singular = lapack.dgesv(identity + G @ H, np.concatenate([A, G], 1))
        change, moved = A.T @ (H @ solved[:, :n]), A @ solved
        A, G, H = moved[:, :n], G + moved[:, n:] @ A.T, symmetric(H + change)
        if singular or not (size := np.vdot(H, H)) < 1e200:
            return
        yield H + terminal * identity
        # Convergence is quadratic once A has died out, so the next change would be below rounding.
        if np.vdot(change, change) <= 1e-32 * size or np.vdot(A, A) < 1e-16:
            return
