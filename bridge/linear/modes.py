"""Finding the mode that leaves a linear-quadratic problem with no stabilising solution."""

import numpy as np
from scipy import linalg

from bridge.core.arrays import Floats, Poles
from bridge.core.errors import NoSolutionError
from bridge.linear.equation import Equation
from bridge.linear.kernels.dense import scaled, solve_definite
from bridge.linear.stage import with_unit_diagonal

RANK_TOLERANCE = 2e-14  # of a balanced matrix's norm, times the root of its size
NEAR_BOUNDARY = 1e-2  # rounding moves an eigenvalue of multiplicity k by its k-th root
MOST_SUSPECTS = 24
PLAINLY_SEEN = 1e-6


class UnreachedModeError(NoSolutionError):
    def __str__(self) -> str:
        return (
            f"The plant cannot be stabilised: no input reaches {self.args[0]}, which does not decay. Add an input that "
            "acts on it, or remove it from the model."
        )


class UnseenModeError(NoSolutionError):
    def __str__(self) -> str:
        return (
            f"No stabilising gain is optimal: the cost does not see {self.args[0]}, which is on the stability "
            f"boundary. Give that mode a weight in Q, or use a discount."
        )


def require_stabilisable(equation: Equation) -> None:
    """Hautus's test: refuse if no input reaches some mode that is not stable."""
    A, B = equation.stage[:2]
    B = B / np.where(B.any(axis=0), abs(B).max(axis=0), 1)
    eigenvalues, left = linalg.eig(A, left=True, right=False)
    pencil = np.concatenate([A, B], 1).T
    for suspect in _suspects(equation, eigenvalues, _lengths(B.T, left), -np.inf):
        mode, direction = _rank_drop(pencil, np.eye(*pencil.shape), suspect)
        if direction is not None and equation.margin(mode) <= RANK_TOLERANCE:
            raise UnreachedModeError(_describe(equation, mode, direction))


def require_boundary_seen(equation: Equation, closed_loop: Poles | None = None) -> None:
    """Refuse if some motion that neither grows nor decays is free, since damping it then never pays."""
    A, B, _, R, N = equation.stage
    cost, unit = with_unit_diagonal(equation.stage.cost)
    if not solve_definite(scaled(1.0, cost, -2 * RANK_TOLERANCE * len(cost)), np.zeros((len(cost), 1)))[1]:
        return
    weights, axes = linalg.eigh(cost)
    is_free = abs(weights) <= RANK_TOLERANCE * abs(weights).max()
    if not is_free.any():
        return
    free = linalg.qr(axes[:, is_free] / unit[:, None], mode="economic")[0]
    cheapest, rank = linalg.pinv(R, return_rank=True)
    eigenvalues, vectors = linalg.eig(A - B @ cheapest @ N.T)
    if rank == len(R):  # a free motion is then an eigenvector, so those that are plainly seen need no closer look
        motions = np.concatenate([vectors, -cheapest @ N.T @ vectors])
        seen = np.sqrt(abs(1 - (_lengths(free.T, motions) / np.linalg.norm(motions, axis=0)) ** 2))
        eigenvalues = eigenvalues[seen * np.minimum(_separation(eigenvalues), 1) < PLAINLY_SEEN]
    elif closed_loop is not None:
        eigenvalues = np.concatenate([eigenvalues, closed_loop])
    if not len(eigenvalues):
        return
    size = float(np.linalg.norm(A, 1))
    states, following = free[: len(A)], np.concatenate([A, B], 1) @ free
    for suspect in _suspects(equation, eigenvalues, abs(equation.margin(eigenvalues)), -NEAR_BOUNDARY, NEAR_BOUNDARY):
        mode, direction = _rank_drop(following, states, suspect, size)
        if direction is not None and abs(equation.margin(mode)) <= RANK_TOLERANCE**0.5:
            mode, direction = _rank_drop(following, states, equation.onto_boundary(mode), size, steps=1)
            if direction is not None:
                raise UnseenModeError(_describe(equation, mode, states @ direction))


def _suspects(
    equation: Equation, eigenvalues: Poles, safety: Floats, least: float, most: float = NEAR_BOUNDARY
) -> Poles:
    """The eigenvalues with a margin in the given range: first those that look unsafe, or are repeated."""
    order = np.argsort(np.minimum(safety, _separation(eigenvalues)), kind="stable")
    margin = equation.margin(eigenvalues[order])
    chosen = eigenvalues[order][(least <= margin) & (margin <= most) & (eigenvalues[order].imag >= 0)]
    return np.array(list(dict.fromkeys(chosen.tolist()))[:MOST_SUSPECTS])


def _separation(eigenvalues: Poles) -> Floats:
    return (abs(eigenvalues[:, None] - eigenvalues) + np.diag(np.full(len(eigenvalues), np.inf))).min(axis=1)


def _lengths(matrix: Floats, vectors: Poles) -> Floats:
    return np.linalg.norm(linalg.blas.zgemm(1, matrix, vectors), axis=0)


def _rank_drop(M: Floats, E: Floats, mode: complex, size: float = 0.0, steps: int = 8) -> tuple[complex, Poles | None]:
    """Look near ``mode`` for where ``M - mode E`` loses rank. Return that point and the null vector, if any."""
    tolerance = RANK_TOLERANCE * max(size, float(np.linalg.norm(M, 1)), 1) * len(M) ** 0.5
    last = np.inf
    for _ in range(steps):
        left, singular, right = np.linalg.svd(M - mode * E, full_matrices=False)
        direction = right[-1].conj()
        if singular[-1] <= tolerance and M.shape[0] >= M.shape[1]:
            return mode, direction
        slope = np.vdot(left[:, -1], E @ direction)
        if singular[-1] > min(last / 2, 1e-3) or not slope:
            break
        mode, last = mode + singular[-1] / slope, singular[-1]  # Newton's step on the smallest singular value
    return mode, None


def show_pole(pole: complex) -> str:
    real = 0.0 if abs(pole.real) <= 1e-12 * abs(pole) else pole.real
    return f"{real:.9g}" if abs(pole.imag) <= 1e-7 * abs(pole) else f"{real:.9g} +/- {abs(pole.imag):.9g}j"


def _describe(equation: Equation, mode: complex, direction: Poles) -> str:
    mode = 0 if abs(mode) < 1e-13 else mode / equation.time_unit
    value = show_pole(complex(float(f"{mode.real:.6g}"), float(f"{mode.imag:.6g}")))
    share = abs(direction)
    states = ", ".join(map(str, np.flatnonzero(share >= share.max() / 4)[:8]))
    return f"the mode with eigenvalue {value} (mostly in state {states})"
