"""Linear state feedback."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.core.arrays import Floats, as_number, at_time
from bridge.core.errors import ModelError
from bridge.core.rollout import unwrapped
from bridge.linear.lq import LQ
from bridge.linear.reading import read_matrix, read_vector


@dataclass(frozen=True, eq=False, repr=False)
class LinearController:
    """The controller ``u = feedforward - Kx``, with one gain or one for each step or period."""

    lq: LQ
    K: Floats
    feedforward: Floats

    def law(self, t: float = 0) -> tuple[Floats, Floats]:
        """K and the feedforward at one time."""
        if self.K.ndim == 2:
            return self.K, self.feedforward
        if not self.lq.dt and 0 <= as_number(t, "t") <= self.lq.horizon:
            t = min(int(t / self.lq.horizon * len(self.K) + 1e-9), len(self.K) - 1)
        return at_time(self.K, t), at_time(self.feedforward, t)

    def __call__(self, x: ArrayLike, t: float = 0) -> Floats:
        K, feedforward = self.law(t)
        return feedforward - K @ read_vector(x, "x", K.shape[1])

    def __repr__(self) -> str:
        return f"{type(self).__name__} of {self.lq!r}"


def read_law(lq: LQ, given: Any) -> tuple[Floats, Floats]:
    """The gain and the feedforward of a solution, a linear controller, or a bare K, which acts about the references.

    Both have a row for each step if either varies.
    """
    given, n, m = unwrapped(given, "controller"), lq.n_states, lq.n_inputs
    if callable(given) and type(given) is not LinearController:
        raise ModelError(
            f"This needs a gain K of u = -Kx, one for each step, or a controller made of those, but was given "
            f"{given!r}. For any other controller, use bridge.simulate."
        )
    K = read_matrix(given.K if callable(given) else given, "K", m, n, varying=lq.horizon is not None)
    periods = lq.horizon if lq.dt and K.ndim == 3 else lq.periods
    if K.ndim == 3 and len(K) != (periods or len(K) or 1):
        raise ModelError(f"K has {len(K)} gains, but the problem has {periods or 'at least 1'} steps or periods.")
    if callable(given):
        return K, given.feedforward
    if K.ndim == 2 and not (periods and lq.is_affine):
        return K, lq.term("input_reference") + K @ lq.term("reference")
    K = K if K.ndim == 3 else np.array([K] * (periods or 1))
    return K, np.array([lq.term("input_reference", t) + gain @ lq.term("reference", t) for t, gain in enumerate(K)])
