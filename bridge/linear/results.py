"""What solving a linear-quadratic problem returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.core.arrays import Floats, at_time
from bridge.core.history import History
from bridge.linear.lq import LQ, read_matrix


@dataclass(frozen=True, eq=False)
class LinearController:
    """The controller ``u = -Kx``, with one gain or one for each step."""

    K: Floats

    def __call__(self, x: ArrayLike, t: int = 0) -> Floats:
        K = self.K if self.K.ndim == 2 else at_time(self.K, t)
        move: Floats = -K @ read_matrix(x, "x", K.shape[1], 1)[:, 0]
        return move


@dataclass(frozen=True, eq=False, repr=False)
class LQSolution:
    """The optimal cost ``x'Px`` and gain ``u = -Kx``, with the estimated relative Frobenius error of ``P``.

    ``poles`` are those of ``A - BK``. With a horizon there are none, ``P`` is (H+1, n, n) and ``K`` (H, m, n).
    """

    lq: LQ
    P: Floats
    K: Floats
    poles: Any
    error_estimate: float
    method: str
    history: History

    @property
    def iterations(self) -> int:
        return self.history.last.iteration

    @property
    def controller(self) -> LinearController:
        return LinearController(self.K)

    def value_at(self, x: ArrayLike, t: int = 0) -> float:
        """The optimal cost from the state ``x``."""
        state = read_matrix(x, "x", self.lq.n_states, 1)[:, 0]
        return float(state @ (self.P if self.P.ndim == 2 else at_time(self.P, t)) @ state)

    def __repr__(self) -> str:
        shown = {"P": self.P, "K": self.K, "poles": self.poles}
        if self.lq.horizon is not None:
            shown = {f"{name}[0]": shown[name][0] for name in "PK" if len(shown[name])}
        return "\n".join(
            [
                f"Solution of {self.lq!r}",
                f"method {self.method!r}, {self.history.summary}",
                f"relative error of P about {self.error_estimate:.2g} (estimated)",
                *(
                    f"{name} = " + np.array2string(array, precision=6, threshold=100, prefix=f"{name} = ")
                    for name, array in shown.items()
                ),
            ]
        )
