"""The exact solution of the Riccati differential equation over a span of time.

Over any span it maps the cost at the end, P, to ``H + A'P(I + GP)^-1 A`` at the start. With no input H is the integral
of a cost, and with no cost G is the covariance that noise builds up. The matrix exponential that gives these overflows
on stiff plants, so a short span is doubled instead.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bridge.core.arrays import Floats
from bridge.linear.kernels.units import hamiltonian
from bridge.linear.stage import NoMinimumError

SHORT, TERMS = 0.25, 14  # the norm of a span's exponent, and the terms of its series that rounding can see


class Flow(NamedTuple):
    A: Floats
    G: Floats
    H: Floats

    def carry_back(self, P: Floats, checked: bool = False) -> Floats:
        """The cost at the start, for one P or a stack. If ``checked``, refuse one that escapes to minus infinity."""
        damping = np.eye(len(self.A)) + self.G @ P
        if checked:
            _require_no_escape(damping)
        result = self.H + self.A.T @ P @ np.linalg.solve(damping, self.A)
        return (result + result.mT) / 2


class Rates(NamedTuple):
    """The equation ``-dP/dt = H + A'P + PA - PGP``. If H may be indefinite, it must be ``checked`` for an escape."""

    A: Floats
    G: Floats
    H: Floats
    checked: bool = False

    @property
    def speed(self) -> float:
        A, G, H = (float(np.linalg.norm(matrix, 1)) for matrix in self[:3])
        return A + math.sqrt(G) * math.sqrt(H)

    def over(self, span: float) -> Flow:
        n = len(self.A)
        doublings, identity = max(0, math.frexp(self.speed * span / SHORT)[1]), np.eye(n)
        exponent = hamiltonian(*map(np.ascontiguousarray, self[:3])) * math.ldexp(span, -doublings)
        change = exponent / TERMS
        for order in range(TERMS - 1, 0, -1):  # the exponential, less the identity
            change = (exponent + exponent @ change) / order
        back: Any = np.linalg.inv(identity + change[n:, n:])
        A, G, H = back.T.copy(), -change[:n, n:] @ back, -back @ change[n:, :n]
        # Beside a fast mode, a slow one moves A's diagonal by less than its rounding. So that motion is kept apart.
        motion = -(back @ change[n:, n:]).diagonal()
        for _ in range(doublings):
            damping = identity + G @ H
            if self.checked:
                _require_no_escape(damping)
            damped, spread = np.split(np.linalg.solve(damping, np.concatenate([A, G], 1)), 2, axis=1)
            reach, links = A @ spread, A * A.T
            np.fill_diagonal(links, 0)
            motion = motion * (1 + A.diagonal()) + links.sum(axis=1) - (reach * (H @ A).T).sum(axis=1)
            A, G, H = A @ damped, G + reach @ A.T, H + A.T @ H @ damped
            slow = abs(motion) < 0.5
            np.fill_diagonal(A, np.where(slow, 1 + motion, A.diagonal()))
            motion = np.where(slow, motion, A.diagonal() - 1)
        return Flow(A, (G + G.T) / 2, (H + H.T) / 2)

    def noise_cost(self, noise: Floats, rate: float, ends: Floats, span: float) -> Floats:
        """What noise adds to the cost over a span, for each of a stack of costs at its end."""

        def charge(left: float) -> Floats:
            return math.exp(-rate * (span - left)) * np.einsum("kij,ij->k", self.over(left).carry_back(ends), noise)

        fastest = self.speed + float(abs(self.G @ ends).sum(axis=-1).max())
        return _integral(charge, span, fastest)


def _integral(function: Callable[[float], Floats], span: float, fastest: float) -> Floats:
    """The breakpoints close in on zero, where a fast transient could otherwise be missed."""
    from scipy.integrate import quad_vec

    levels = math.ceil(math.log(max(1.0, span * fastest), 16))
    integrate = partial(quad_vec, function, 0, span, norm="max", points=span / 16.0 ** np.arange(1, levels))
    total, error = integrate(epsrel=1e-12, limit=levels + 20)
    # The function's own rounding can keep an ill-conditioned problem from twelve digits, however fine the steps.
    return total if error <= 1e-9 * abs(total).max() else integrate(epsrel=1e-9, limit=500)[0]


def _require_no_escape(damping: Floats) -> None:
    if np.linalg.eigvals(damping).real.min() <= 0:
        raise NoMinimumError(
            "The cost has no minimum over this horizon: it is indefinite, and some input earns without limit. Shorten "
            "the horizon, or make [[Q, N], [N', R]] and terminal positive semidefinite."
        )
