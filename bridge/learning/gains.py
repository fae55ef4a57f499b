"""Learning the gain of a linear-quadratic problem."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from bridge.core.arrays import Floats
from bridge.core.errors import ConvergenceError, ModelError
from bridge.core.quiet import quietly
from bridge.learning.results import Learned, Progress
from bridge.linear.lq import LQ
from bridge.linear.reading import read_matrix
from bridge.linear.stage import square_root

MOST_FITS, MOST_STATES = 10_000, 30
WHITENING = 10  # steps
SETTLED = 1e-11  # the relative change of the gain


class Fit(NamedTuple):
    """Least squares of the sampled cost, and of each product of next states, on the products of (x, u)."""

    cost: Floats  # (d, d)
    onward: Floats  # (d, d, n, n)

    def q_matrix(self, P: Floats, cost: Floats) -> Floats:
        return cost + np.tensordot(self.onward, P)

    def value(self, K: Floats, cost: Floats) -> Floats:
        """The fixed point of the projected Bellman equation, as in LSTD."""
        law, n = np.vstack([np.eye(K.shape[1]), -K]), K.shape[1]
        carry = np.einsum("ai,bj,abkl->ijkl", law, law, self.onward, optimize=True).reshape(n * n, -1)
        return np.linalg.solve(np.eye(n * n) - carry, (law.T @ cost @ law).ravel()).reshape(n, n)


def least_squares_policy_iteration(lq: LQ, steps: int, random: np.random.Generator) -> Learned:
    """The matrices are used only to simulate single steps from random states, with random inputs."""
    n, size = lq.n_states, sum(lq.B.shape)
    if n > MOST_STATES or steps < size * (size + 1):
        raise ModelError(
            f"LSPI takes at most {MOST_STATES} states, and for this problem at least {size * (size + 1)} steps."
        )
    spread = np.zeros((n, n)) if lq.noise is None else square_root(lq.noise)
    both = random.normal(size=(steps, size)) * max(1, 10 * abs(spread).max())
    following = both @ lq.stage.dynamics.T + random.normal(size=(steps, len(spread.T))) @ spread.T
    fit = _fitted(both, ((both @ lq.stage.cost) * both).sum(axis=1), following, lq.discount)
    # Fitted value iteration on a cost that sees every state comes to a gain that stabilises.
    seeing, P = fit.cost + (abs(fit.cost).max() or 1) * np.eye(size), np.zeros((n, n))
    for _ in range(MOST_FITS):
        K, P = _greedy(fit.q_matrix(P, seeing), n)
        if not np.isfinite(P).all() or np.linalg.eigvalsh(fit.value(K, seeing))[0] > 0:
            break
    gains = [K]
    while len(gains) < 100 and np.isfinite(K).all():
        K, P = _greedy(H := fit.q_matrix(fit.value(K, fit.cost), fit.cost), n)
        gains.append(K)
        if abs(K - gains[-2]).max() <= SETTLED * abs(K).max():
            break
    if not np.isfinite(K).all() or not np.linalg.eigvalsh(fit.value(K, seeing))[0] > 0:
        raise ConvergenceError(
            "The samples gave no stabilising gain. Raise steps, or check that solve accepts this problem."
        )
    return Learned(K, H, P, "lspi", Progress(np.arange(len(gains)), gains))


def gain_gradient(lq: LQ, steps: int, policy: Any = None) -> Learned:
    """Exact gradient descent on the cost from a start of unit variance.

    With no ``policy`` to start from, a strong discount is weakened for as long as it is needed to keep the cost finite.
    """
    n, cost = lq.n_states, lq.stage.cost
    K = np.zeros((lq.n_inputs, n)) if policy is None else read_matrix(policy, "policy", lq.n_inputs, n)
    for attempt in count():
        if (radius := _radius(lq, K)) ** 2 * lq.discount < 1 - 1e-6:
            break
        if attempt > 300:
            raise ConvergenceError(
                "No stabilising gain was found. Give one as policy=, or check that solve accepts this problem."
            )
        K = _descend(
            lq,
            K,
            cost + (abs(cost).max() or 1) * np.eye(len(cost)),
            ((0.9 + 0.099 * min(attempt / 10, 1)) / radius) ** 2,
            30,
        )[-1]
    gains = _descend(lq, K, cost, lq.discount, steps)
    P, marks = (
        _slope(lq, gains[-1], cost, lq.discount)[0],
        np.unique(np.geomspace(1, len(gains), 60).round().astype(int)) - 1,
    )
    return Learned(
        gains[-1],
        lq.stage.q_matrix(P, *lq.time_base),
        P,
        "policy-gradient",
        Progress(marks, [gains[mark] for mark in marks]),
    )


def _fitted(both: Floats, costs: Floats, following: Floats, discount: float) -> Fit:
    """A constant among the features takes up the noise."""
    size, n, (rows, columns) = both.shape[1], following.shape[1], np.triu_indices(both.shape[1])
    gram, moments = 0.0, 0.0
    for part in np.array_split(np.arange(len(both)), len(both) // 5000 + 1):
        features = np.column_stack([both[part][:, rows] * both[part][:, columns], np.full(len(part), both.var())])
        products = (following[part, :, None] * following[part, None, :]).reshape(len(part), -1)
        gram, moments = gram + features.T @ features, moments + features.T @ np.column_stack([costs[part], products])
    forms = np.zeros((size, size, 1 + n * n))
    forms[rows, columns] = np.linalg.solve(gram, moments)[:-1] / 2
    forms = forms + forms.swapaxes(0, 1)
    return Fit(forms[..., 0], discount * forms[..., 1:].reshape(size, size, n, n))


def _greedy(H: Floats, n: int) -> tuple[Floats, Floats]:
    K: Any = np.linalg.solve(H[n:, n:], H[n:, :n])
    return K, H[:n, :n] - H[:n, n:] @ K


def _radius(lq: LQ, K: Floats) -> float:
    return float(abs(np.linalg.eigvals(lq.A - lq.B @ K)).max())


def _slope(lq: LQ, K: Floats, cost: Floats, discount: float) -> tuple[Floats, Floats, Floats, Floats]:
    """The gain's cost matrix and gradient, the Q function's curvature in the input, and the states' second moments."""
    n, law = lq.n_states, np.vstack([np.eye(lq.n_states), -K])
    loop = discount**0.5 * lq.stage.dynamics @ law
    with quietly(linalg.LinAlgWarning):
        P, moments = (
            linalg.solve_discrete_lyapunov(loop.T, law.T @ cost @ law),
            linalg.solve_discrete_lyapunov(loop, np.eye(n)),
        )
    H = cost + discount * lq.stage.dynamics.T @ P @ lq.stage.dynamics
    return P, -2 * H[n:] @ law @ moments, H[n:, n:], moments


def _descend(lq: LQ, K: Floats, cost: Floats, discount: float, steps: int) -> list[Floats]:
    """Barzilai and Borwein's step lengths, cut back until the cost is finite and below its recent worst.

    Now and then the states and inputs are whitened, since the plain gradient depends on their units.
    """
    (P, slope, left, right), gains = _slope(lq, K, cost, discount), [K]
    length, costs = 0.1, [np.trace(P)]
    while len(gains) <= steps:
        step = length * np.linalg.lstsq(left, np.linalg.solve(right, slope.T).T)[0]
        if not abs(step).max() > SETTLED * (abs(K).max() or 1e-3):
            break
        if _radius(lq, K - step) ** 2 * discount < 1 - 1e-9:
            P, following, *metric = _slope(lq, K - step, cost, discount)
            if np.trace(P) <= max(costs[-10:]) + 1e-13 * abs(costs[-1]):
                bend = np.sum(step * (slope - following))
                length, K, slope = length * np.sum(step * slope) / bend if bend > 0 else 2 * length, K - step, following
                gains.append(K)
                costs.append(np.trace(P))
                if len(gains) % WHITENING == 0:
                    (left, right), length = metric, 0.5
                continue
        length /= 4
    return gains
