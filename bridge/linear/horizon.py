"""Finite horizons: the core's backward recursion on quadratic forms."""

from typing import NamedTuple

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats
from bridge.core.errors import ModelError
from bridge.core.iteration import backward_recursion
from bridge.core.monitor import Monitor
from bridge.linear.lq import LQ
from bridge.linear.results import LQSolution
from bridge.linear.stage import Stage

MOST_ENTRIES = 2**30


class ToGo(NamedTuple):
    """A cost-to-go, and a quadratic form that covers the rounding gathered in it, to first order."""

    P: Floats
    rounding: Floats


class StageBackup(NamedTuple):
    image: ToGo
    K: Floats
    error: float
    settled: bool = False


class StageOperator(NamedTuple):
    stage: Stage
    discount: float

    def backup(self, value: ToGo) -> StageBackup:
        P, K = self.stage.backup(value.P, self.discount)
        if not np.isfinite(P).all():
            raise np.linalg.LinAlgError("overflow")
        A, B, Q, R, _ = self.stage
        F = A - B @ K
        terms = abs(Q) + abs(K.T) @ abs(R) @ abs(K) + abs(F.T) @ abs(value.P) @ (abs(A) + abs(B) @ abs(K))
        rounding = self.discount * (F.T @ value.rounding @ F) + np.diag(4 * ROUNDOFF * terms.diagonal())
        size = abs(P).max()
        return StageBackup(ToGo(P, rounding), K, float(rounding.trace() / size) if size else 0.0)


def solve_horizon(lq: LQ, monitor: Monitor) -> LQSolution:
    assert lq.horizon is not None
    assert lq.terminal is not None
    n, m = lq.B.shape
    if lq.horizon * n * n > MOST_ENTRIES:
        raise ModelError(f"{lq.horizon:,} matrices of size {n} are more than a result may hold. Drop the horizon.")
    P, K, error = np.empty((lq.horizon + 1, n, n)), np.empty((lq.horizon, m, n)), 0.0
    P[-1], operator = lq.terminal, StageOperator(lq.stage, lq.discount)
    try:
        with np.errstate(all="ignore"):
            for time, backup in backward_recursion(
                lambda _: operator, ToGo(P[-1], np.zeros((n, n))), lq.horizon, monitor
            ):
                P[time], K[time], error = backup.image.P, backup.K, max(error, backup.error)
    except np.linalg.LinAlgError:
        raise ModelError(
            f"The cost-to-go overflows float64 {monitor.iterations + 1} steps before the end: a mode that no input "
            "reaches keeps growing. Shorten the horizon."
        ) from None
    solution = LQSolution(lq, P, K, None, error, monitor.method, monitor.history)
    return monitor.accept(solution, error)
