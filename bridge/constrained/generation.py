"""Column generation: the Lagrangian relaxation's loop, for any problem that can be solved at given prices.

Everything is maximised here, and every constraint is an upper limit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bridge.constrained.master import Master
from bridge.core.arrays import Floats
from bridge.core.errors import NoSolutionError
from bridge.core.iteration import value_iteration
from bridge.core.monitor import Monitor

SLACK = 4e-10  # of a constraint's scale: the excess that is let pass if there is no policy without
SMOOTHING = 0.5  # the weight of the best prices so far in the next ones, which damps the master's swings
LOOSENESS = 0.05  # of the gap: how far from optimal a policy may be while the prices are still moving


class Column(NamedTuple):
    """A policy, its objective and constraints, and the same totals of absolute values."""

    policy: Any
    totals: Floats
    sizes: Floats


# From weights on the objective and the constraints, and a tolerance: a good policy, and a bound on the best.
Pricer = Callable[[Floats, float], tuple[Column, float]]


class Mixture(NamedTuple):
    columns: list[Column]
    weights: Floats
    prices: Floats  # at which ``bound`` was proved
    bound: float
    limits: Floats  # with any slack that was needed
    scales: Floats

    @property
    def totals(self) -> Floats:
        return self.weights @ np.array([column.totals for column in self.columns])


class Infeasible(NoSolutionError):
    """Its arguments are each constraint's least excess, and the prices that prove it."""


class Round(NamedTuple):
    image: Floats
    error: float
    settled: bool


class PriceOperator:
    """From prices to better ones: add the best policy at them, and solve the master again. The error is the gap."""

    def __init__(self, pricer: Pricer, limits: Floats, known: list[Column], scales: Floats, tolerance: float) -> None:
        self.pricer, self.limits, self.scales, self.tolerance = pricer, limits, scales, tolerance / scales[0]
        self.columns, self.master = known[:1], Master(self._scaled(known[0]))
        for column in known[1:]:
            self._add(column)
        self.bound, self.centre, self.idle = np.inf, self.master.prices, 0

    def backup(self, prices: Floats) -> Round:
        master = self.master
        enough = self.tolerance if master.feasible else SLACK / 10
        weights, gap = np.append(1.0 * master.feasible, -prices), min(self.bound - master.value, 1e-2)
        column, bound = self.pricer(weights / self.scales, max(enough / 4, LOOSENESS * gap * 0.1**self.idle))
        bound += float(prices @ (self.limits / self.scales[1:] + master.relaxation))
        if bound < self.bound:
            self.bound, self.centre = bound, prices
        gain = np.append(1.0 * master.feasible, -master.prices) @ self._scaled(column)
        is_new = gain + master.prices @ master.relaxation - master.value > enough / 100
        self.idle = 0 if is_new else self.idle + 1
        self._add(column)
        gap, share = max(self.bound - master.value, 0), SMOOTHING * (not self.idle and master.size > 1)
        settled = gap <= enough or self.idle > 6 or (not master.feasible and master.value >= -1e-14)
        return Round(
            share * self.centre + (1 - share) * master.prices,
            gap * self.scales[0] if master.feasible else np.inf,
            settled,
        )

    def _add(self, column: Column) -> None:
        self.columns.append(column)
        self.master.add(self._scaled(column))

    def _scaled(self, column: Column) -> Floats:
        return (column.totals - np.append(0, self.limits)) / self.scales


def generate_columns(
    pricer: Pricer,
    limits: Floats,
    relative: float,
    monitor: Monitor,
    known: list[Column] | None = None,
    is_enough: Callable[[Mixture], bool] | None = None,
) -> Mixture:
    """The best mixture, to the monitor's tolerance or to ``relative`` of the objective's scale."""
    known = known or [pricer(np.eye(len(limits) + 1)[0], np.inf)[0]]
    scales = np.maximum(np.max([column.sizes for column in known], axis=0), np.append(0, abs(limits)))
    scales[scales == 0] = 1
    operator = PriceOperator(pricer, limits, known, scales, np.inf)
    master = operator.master

    def mixture() -> Mixture:
        used = np.flatnonzero(master.weights > 1e-15)
        weights, prices = master.weights[used] / master.weights[used].sum(), operator.centre * scales[0] / scales[1:]
        relaxed = limits + master.relaxation * scales[1:]
        return Mixture(
            [operator.columns[k] for k in used], weights, prices, operator.bound * scales[0], relaxed, scales
        )

    if master.excess.any():
        value_iteration(operator, master.prices, monitor)
        if master.excess.max() > SLACK:
            raise Infeasible(
                np.where(master.excess > SLACK / 100, master.excess, 0) * scales[1:], master.prices / scales[1:]
            )
    master.accept_excess()
    operator.bound, operator.idle, prices = np.inf, 0, master.prices
    while True:  # the objective's scale is that of the answer, which the first policy's may far exceed
        size = float(mixture().weights @ [column.sizes[0] for column in mixture().columns]) or 1e-6 * scales[0]
        wanted = (monitor.settings.tol or relative * size) / 4 / scales[0]
        if operator.bound - master.value <= wanted or operator.idle > 6 or (is_enough and is_enough(mixture())):
            return mixture()
        operator.tolerance = wanted
        monitor.record(step := operator.backup(prices))
        if not step.settled:
            monitor.enforce_limits()
        prices = step.image
