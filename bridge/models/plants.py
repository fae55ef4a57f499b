"""Ready-made linear-quadratic problems."""

import numpy as np

from bridge.linear.lq import LQ


def scalar_lqr(discount: float = 0.99, horizon: int | None = None) -> LQ:
    """The unstable plant ``x+ = 1.1 x + u``, with cost ``x^2 + 0.1 u^2``."""
    return LQ(1.1, 1.0, 1.0, 0.1, dt=1, discount=discount, horizon=horizon)


def double_integrator(dt: float = 0.1) -> LQ:
    """A unit mass pushed by a force that is held for ``dt``. Each step costs ``x'x + u^2``."""
    return LQ([[1.0, dt], [0.0, 1.0]], [dt**2 / 2, dt], np.eye(2), 1.0, dt=dt)
