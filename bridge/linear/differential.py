"""Finite horizons in continuous time: the core's backward recursion over spans of the exact Riccati flow."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats, as_number
from bridge.core.errors import ModelError
from bridge.core.iteration import backward_recursion
from bridge.core.monitor import Monitor
from bridge.linear.affine import split_terms
from bridge.linear.controllers import LinearController
from bridge.linear.flow import Flow, Rates
from bridge.linear.horizon import overflow, terminal_form, with_gains
from bridge.linear.lq import LQ
from bridge.linear.results import LQEvaluation, LQSolution
from bridge.linear.stage import Stage, is_indefinite

LEAST_SPANS, MOST_SPANS = 100, 1_000_000
MOST_GROWTH = 30.0  # of a mode within a span, beyond which the flow loses digits
SPLIT = 0.382  # of a span, for a second computation with other rounding


class SpanBackup(NamedTuple):
    image: tuple[Floats, Floats]
    error: float
    settled: bool = False


class Period:
    """A stretch of time with one stage, under the best gain or a given one. It is the operator of each of its spans."""

    def __init__(self, lq: LQ, index: int, K: Floats | None, checked: bool) -> None:
        self.lq, self.index, self.stage, self.K = lq, index, lq.stage_at(index), K
        if K is None:
            A, G, H = self.stage.without_inputs(continuous=True)
        else:
            A, G, H = self.stage.A - self.stage.B @ K, np.zeros(self.stage.A.shape), self.stage.cost_under(K)
        self.rates = Rates(A - lq.discount_rate / 2 * np.eye(len(A)), G, H, checked)
        self.noise = np.pad(lq.term("noise", index), (0, lq.is_affine))
        self.flows: list[Flow] = []

    def set_span(self, span: float) -> bool:
        """Return whether the span is short enough."""
        self.flows = [self.rates.over(share * span) for share in (1, SPLIT, 1 - SPLIT)]
        finite = all(np.isfinite(matrix).all() for matrix in self.flows[0])
        return finite and abs(np.linalg.eigvals(self.flows[0].A)).max() <= MOST_GROWTH

    def backup(self, value: tuple[Floats, Floats]) -> SpanBackup:
        """The value is held twice, and the gap between the two estimates its error."""
        (whole, first, second), n = self.flows, self.lq.n_states
        P, other = whole.carry_back(value[0], self.rates.checked), first.carry_back(second.carry_back(value[1]))
        if not np.isfinite(P).all():
            raise np.linalg.LinAlgError("overflow")
        size = float(abs(P[:n, :n]).max())
        return SpanBackup((P, other), 4 * (float(np.linalg.norm((P - other)[:n, :n] / (size or 1))) + n * ROUNDOFF))

    def entered(self, form: Floats) -> Floats:
        """A form about the next period's reference, as one about this period's."""
        if not self.lq.is_affine:
            return form
        shift = np.eye(len(form))
        shift[:-1, -1] = self.lq.term("reference", self.index) - self.lq.term("reference", self.index + 1)
        return shift.T @ form @ shift

    def gain(self, form: Floats) -> Floats:
        return self.stage.gain(np.ascontiguousarray(form), True, 0.0) if self.K is None else self.K

    def noise_cost(self, ends: Floats, span: float) -> Floats:
        return (
            self.rates.noise_cost(self.noise, self.lq.discount_rate, ends, span)
            if self.noise.any()
            else 0 * ends[:, 0, 0]
        )


class Handover(NamedTuple):
    """The operator of a period's last span."""

    period: Period

    def backup(self, value: tuple[Floats, Floats]) -> SpanBackup:
        return self.period.backup((self.period.entered(value[0]), self.period.entered(value[1])))


@dataclass(frozen=True, eq=False, repr=False)
class TimedEvaluation(LQEvaluation):
    """``P`` and ``K`` are given at the ``times``. `value_at` and the controller are exact between them too."""

    periods: list[Period]
    ends: Floats  # the form at the end of each span
    noise_cost: Floats

    @cached_property
    def times(self) -> Floats:
        return np.linspace(0, self.lq.horizon, len(self.P))

    @property
    def controller(self) -> LinearController:
        return TimedController(self.lq, self.K, self.feedforward, self)

    def law(self, t: float) -> tuple[Floats, Floats]:
        return self._at(t, with_noise=False)[1]

    def _value_terms(self, t: float) -> tuple[Floats, Floats | float, Floats | float, int]:
        return self._at(t, with_noise=True)[0]

    def _periods(self) -> Any:
        return _period_of_each_time(len(self.ends), len(self.periods))

    def _at(self, t: float, with_noise: bool) -> tuple[Any, tuple[Floats, Floats]]:
        lq, spans = self.lq, len(self.ends)
        if not -1e-9 <= (share := as_number(t, "t") / lq.horizon) <= 1 + 1e-9:
            raise ModelError(f"t must be from 0 to the horizon, {lq.horizon:g}, but is {t}.")
        span = min(int(share * spans + 1e-9), spans - 1)
        period, left = self.periods[span * len(self.periods) // spans], max(0.0, self.times[span + 1] - t)
        form, noise_cost = period.rates.over(left).carry_back(end := self.ends[span : span + 1]), np.zeros(1)
        if with_noise and left:
            noise_cost = period.noise_cost(end, left)
        noise_cost += math.exp(-lq.discount_rate * left) * self.noise_cost[span + 1]
        P, K, terms = split_terms(lq, form, period.gain(form[0])[None], noise_cost, [period.index])
        return (P[0], terms.linear[0], terms.constant[0], period.index), (K[0], terms.feedforward[0])


class TimedSolution(TimedEvaluation, LQSolution):
    """The solution of the Riccati differential equation."""


@dataclass(frozen=True, eq=False, repr=False)
class TimedController(LinearController):
    source: TimedEvaluation

    def law(self, t: float = 0) -> tuple[Floats, Floats]:
        return self.source.law(t)


def solve_differential(lq: LQ, monitor: Monitor) -> TimedEvaluation:
    assert lq.terminal is not None
    count = lq.periods or 1
    stages = (Stage(*(lq.term(name, index) for name in Stage._fields)) for index in range(count))
    checked = is_indefinite(lq.terminal) or any(is_indefinite(stage.cost) for stage in stages)
    return _recur(TimedSolution, lq, [Period(lq, index, None, checked) for index in range(count)], monitor)


def evaluate_differential(lq: LQ, controller: Any, monitor: Monitor) -> TimedEvaluation:
    lq, gains = with_gains(lq, controller, lq.periods)
    return _recur(TimedEvaluation, lq, [Period(lq, index, K, False) for index, K in enumerate(gains)], monitor)


def _recur(kind: type[TimedEvaluation], lq: LQ, periods: list[Period], monitor: Monitor) -> TimedEvaluation:
    each = math.ceil(LEAST_SPANS / len(periods))
    with np.errstate(all="ignore"):
        while not all(period.set_span(lq.horizon / len(periods) / each) for period in periods):
            if (each := 4 * each) * len(periods) > MOST_SPANS:
                raise ModelError("The horizon is millions of times the plant's time to double. Shorten it, or drop it.")
        spans, error = each * len(periods), 0.0
        span, last = lq.horizon / spans, terminal_form(lq, 2 * spans)
        forms = np.empty((spans + 1, *last.shape))
        forms[-1] = last

        def operator_at(index: int) -> Period | Handover:
            return periods[index // each] if (index + 1) % each else Handover(periods[index // each])

        try:
            for index, backup in backward_recursion(operator_at, (last, last), spans, monitor):
                forms[index], error = backup.image[0], max(error, backup.error)
        except np.linalg.LinAlgError:
            raise overflow(f"a time of {(monitor.iterations + 1) * span:g}") from None
    ends, noise_cost = forms[1:].copy(), np.zeros(spans + 1)
    for period, own, charges in zip(
        periods, *(np.split(a, len(periods)) for a in (ends, noise_cost[:-1])), strict=True
    ):
        own[-1] = period.entered(own[-1])
        charges[:] = period.noise_cost(own, span)
    for index in reversed(range(spans)):
        noise_cost[index] += math.exp(-lq.discount_rate * span) * noise_cost[index + 1]
    indices = _period_of_each_time(spans, len(periods))
    gains = np.array([periods[index].gain(form) for index, form in zip(indices, forms, strict=True)])
    P, K, terms = split_terms(lq, forms, gains, noise_cost, indices)
    result = kind(lq, P, K, None, error, monitor.method, monitor.history, terms, periods, ends, noise_cost)
    return monitor.accept(result, error)


def _period_of_each_time(spans: int, periods: int) -> list[int]:
    return [min(index, spans - 1) * periods // spans for index in range(spans + 1)]
