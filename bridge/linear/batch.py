"""`LQBatch`."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.core.arrays import Floats, as_floats
from bridge.core.errors import BridgeError, ModelError
from bridge.core.frozen import Frozen
from bridge.core.monitor import Monitor
from bridge.core.quiet import quietly
from bridge.core.threads import even_spans, run_spans
from bridge.linear import reading as read
from bridge.linear.kernels.batch import solve_each
from bridge.linear.lq import LQ
from bridge.linear.methods import by_doubling
from bridge.linear.riccati import TARGET
from bridge.linear.solvers import solve_riccati


class LQBatch(Frozen):
    """Infinite-horizon `LQ` problems of one shape. Each matrix has a leading axis for them, or is shared by all."""

    criterion = "infinite-horizon"
    _stacks: tuple[Floats, ...]
    dt: float
    discount: float
    discount_rate: float

    def __init__(
        self,
        A: ArrayLike,
        B: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        N: ArrayLike | None = None,
        *,
        dt: float | None = None,
        discount: float | None = None,
        discount_rate: float | None = None,
    ) -> None:
        (n, m), dt = read.plant_sizes(as_floats(A, "A"), as_floats(B, "B")), read.read_period(dt)
        matrices = (
            read.read_matrix(A, "A", n, n, True),
            read.read_matrix(B, "B", n, m, True),
            read.read_form(Q, "Q", n, True),
            read.read_form(R, "R", m, True),
            np.zeros((n, m)) if N is None else read.read_matrix(N, "N", n, m, True),
        )
        if len(counts := {len(matrix) for matrix in matrices if matrix.ndim == 3}) != 1:
            raise ModelError(
                f"Some matrix needs a leading axis, and those that have one must agree, but their lengths are "
                f"{sorted(counts)}."
            )
        count, (factor, rate) = counts.pop(), read.read_discount(dt, discount, discount_rate)
        self._set(dt=dt, discount=factor, discount_rate=rate)
        self._set(_stacks=tuple(each if each.ndim == 3 else np.tile(each, (count, 1, 1)) for each in matrices))

    def __len__(self) -> int:
        return len(self._stacks[0])

    def __getitem__(self, index: int) -> LQ:
        return LQ(
            *(stack[index] for stack in self._stacks),
            dt=self.dt,
            discount=self.discount,
            discount_rate=self.discount_rate or None,
        )

    def __repr__(self) -> str:
        return f"LQBatch({len(self):,} problems, B of shape {self._stacks[1].shape[1:]}, dt {self.dt})"


@dataclass(frozen=True, eq=False, repr=False)
class LQBatchSolution:
    """Stacks, with one entry for each problem. Those of the ``failures``, which has their exceptions, are NaN."""

    batch: LQBatch
    P: Floats
    K: Floats
    error_estimate: Floats
    failures: dict[int, BridgeError]

    @cached_property
    def poles(self) -> Any:
        loops = self.batch._stacks[0] - self.batch._stacks[1] @ np.nan_to_num(self.K)
        return np.sort(np.linalg.eigvals(loops).astype(complex)) + 0 * self.K[:, :1, 0]

    def __repr__(self) -> str:
        worst = self.error_estimate.max(where=np.isfinite(self.error_estimate), initial=0)
        return (
            f"Solution of {self.batch!r}\n{len(self.failures):,} failed; the largest relative error is about "
            f"{worst:.2g} (estimated)"
        )


def solve_lq_batch(batch: LQBatch, monitor: Monitor) -> LQBatchSolution:
    count, n, m = batch._stacks[1].shape
    found, failures = (np.empty((count, n, n)), np.empty((count, m, n)), np.empty(count)), {}
    time_base, target = (
        (not batch.dt, batch.discount if batch.dt else batch.discount_rate),
        monitor.settings.tol or TARGET,
    )
    run_spans(solve_each, even_spans(count, count * 100 * (n**3 + 100)), *batch._stacks, *time_base, target, *found)
    for index in np.flatnonzero(~(found[2] < np.inf)).tolist():
        monitor.enforce_time_limit()
        try:
            with quietly():
                own = solve_riccati(by_doubling, batch[index], monitor.aside(tol=monitor.settings.tol))
            found[0][index], found[1][index], found[2][index] = own.P, own.K, own.error_estimate
        except BridgeError as error:
            found[0][index], found[1][index], found[2][index], failures[index] = np.nan, np.nan, np.nan, error
    solution = LQBatchSolution(batch, *found, failures)
    if failures:
        first, reason = next(iter(failures.items()))
        warnings.warn(
            f"{len(failures):,} of the problems have no answer, and are NaN. The first is number {first}: {reason}",
            stacklevel=3,
        )
    if (batch.discount < 1 or batch.discount_rate) and (
        unstable := np.count_nonzero(
            ((abs(solution.poles) - 1 if batch.dt else solution.poles.real) > 1e-8).any(axis=1)
        )
    ):
        warnings.warn(
            f"The discounted optimum leaves {unstable:,} of the real plants unstable. See the poles.", stacklevel=3
        )
    return solution
