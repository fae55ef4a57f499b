"""Finite horizons in discrete time: the core's backward recursion on quadratic forms."""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from bridge.core.arrays import Floats
from bridge.core.errors import ModelError
from bridge.core.iteration import backward_recursion
from bridge.core.monitor import Monitor
from bridge.linear.affine import joined_gain, split_terms, with_constant
from bridge.linear.controllers import read_law
from bridge.linear.kernels.stage import carry_back, carry_rounding
from bridge.linear.lq import LQ
from bridge.linear.results import LQEvaluation, LQSolution
from bridge.linear.stage import Stage

R = TypeVar("R", bound=LQEvaluation)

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
    """The backup of a stage, under the best gain or a given one. Its error is that of the first ``n_states``."""

    stage: Stage
    discount: float
    n_states: int
    K: Floats | None = None

    def backup(self, value: ToGo) -> StageBackup:
        K = self.stage.gain(value.P, False, self.discount) if self.K is None else self.K
        step, n = (*self.stage, self.discount, value.P, K), self.n_states
        P, rounding = carry_back(*step), carry_rounding(*step, value.rounding)
        if not (size := float(abs(P[:n, :n]).max())) + abs(P[-1, -1]) < np.inf:
            raise np.linalg.LinAlgError("overflow")
        return StageBackup(ToGo(P, rounding), K, sum(rounding.diagonal()[:n].tolist()) / size if size else 0.0)


def solve_steps(lq: LQ, monitor: Monitor) -> LQSolution:
    return _recur(LQSolution, lq, None, monitor)


def evaluate_steps(lq: LQ, controller: Any, monitor: Monitor) -> LQEvaluation:
    return _recur(LQEvaluation, *with_gains(lq, controller, lq.horizon), monitor)


def with_gains(lq: LQ, controller: Any, count: int | None) -> tuple[LQ, list[Floats]]:
    """The problem, made affine if the law is, and the law's gain over its stages in each of ``count`` periods."""
    K, feedforward = read_law(lq, controller)
    count = count if count is not None else len(K) if K.ndim == 3 else 1
    gains, pushes = np.broadcast_to(K, (count, *K.shape[-2:])), np.broadcast_to(feedforward, (count, lq.n_inputs))
    if not lq.is_affine:
        if not feedforward.any():
            return lq, list(gains.copy())
        lq = lq.replace(constant=0)
    return lq, [joined_gain(lq, gains[period], pushes[period], period) for period in range(count)]


def terminal_form(lq: LQ, count: int) -> Floats:
    """The cost at the end, over the states of the stages. It is refused if ``count`` such forms are too many."""
    assert lq.terminal is not None
    if count * lq.terminal.size > MOST_ENTRIES:
        raise ModelError(f"{count:,} matrices of size {lq.n_states} are more than a result may hold. Drop the horizon.")
    return with_constant(lq.terminal) if lq.is_affine else lq.terminal.copy()


def overflow(when: str) -> ModelError:
    return ModelError(
        f"The cost-to-go overflows float64 {when} before the end: a mode that is not stabilised keeps growing. "
        "Shorten the horizon."
    )


def _recur(kind: type[R], lq: LQ, given: list[Floats] | None, monitor: Monitor) -> R:
    last, steps, n, fixed = terminal_form(lq, lq.horizon), lq.horizon, lq.n_states, lq.periods or lq.stage_at()
    forms, gains, error = np.empty((steps + 1, *last.shape)), np.empty((steps, lq.n_inputs, len(last))), 0.0
    forms[-1], noise_cost = last, np.zeros(steps + 1)

    def operator_at(time: int) -> StageOperator:
        stage = fixed if isinstance(fixed, Stage) else lq.stage_at(time)
        return StageOperator(stage, lq.discount, n, given[time] if given else None)

    try:
        for time, backup in backward_recursion(operator_at, ToGo(last, np.zeros(last.shape)), steps, monitor):
            forms[time], gains[time], error = backup.image.P, backup.K, max(error, backup.error)
            if lq.noise is not None:
                charge = np.sum(forms[time + 1, :n, :n] * lq.term("noise", time))
                noise_cost[time] = lq.discount * (noise_cost[time + 1] + charge)
    except np.linalg.LinAlgError:
        raise overflow(f"{monitor.iterations + 1} steps") from None
    P, K, terms = split_terms(lq, forms, gains, noise_cost, range(steps))
    return monitor.accept(kind(lq, P, K, None, error, monitor.method, monitor.history, terms), error)
