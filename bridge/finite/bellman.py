"""The discounted Bellman operator, with the proof of its bounds. docs/bounds.md has the derivation."""

from typing import NamedTuple

from bridge.core.arrays import ROUNDOFF, Floats
from bridge.finite.stalls import StallWatch
from bridge.finite.sweeper import Sweep, Sweeper, require_representable

DEFAULT_RELATIVE_TOLERANCE = 1e-9
SAFETY = 1 + 16 * ROUNDOFF  # covers the rounding of the bounds' own formulas


class Base(NamedTuple):
    """A value that the operator's own values are corrections to, and its range."""

    value: Floats | float = 0.0
    least: float = 0.0
    most: float = 0.0


class Certified(NamedTuple):
    """A sweep with MacQueen's bounds: ``base + image + shift`` is within ``error`` of the optimal value."""

    sweep: Sweep
    base: Base
    shift: float
    error: float
    policy_loss: float
    tolerance: float
    useful_span: float  # a residual whose span is below this ends the iteration
    at_floor: bool  # rounding makes up most of the error
    settled: bool

    @property
    def image(self) -> Floats:
        return self.sweep.image

    @property
    def policy_changed(self) -> bool:
        return self.sweep.changed


class DiscountedBellman:
    """Settles at the tolerance, or once rounding stops the progress."""

    def __init__(self, sweeper: Sweeper, base: Base, tol: float | None, patience: int) -> None:
        self.sweeper, self._base, self._tol, self._watch = sweeper, base, tol, StallWatch(patience, sweeper.link)

    def backup(self, value: Floats) -> Certified:
        sweep, base, discount = self.sweeper.sweep(value), self._base, self.sweeper.discount
        horizon = 1 / (1 - discount)
        future, span = discount * horizon, sweep.high - sweep.low
        shift = future * (sweep.high + sweep.low) / 2
        least, most = sweep.least + shift, sweep.most + shift
        size = max(base.most + most, -(base.least + least))
        require_representable(max(size, future * span))

        reducible = future * span / 2
        own_rounding = horizon * (sweep.rounding - self.sweeper.table.reward_error)
        rounding = horizon * sweep.rounding + 6 * ROUNDOFF * abs(shift) + ROUNDOFF * (max(most, -least) + size)
        error = (reducible + rounding) * SAFETY
        policy_loss = (2 * reducible + 2 * horizon * (sweep.rounding + sweep.tie)) * SAFETY

        tolerance = self._tol
        if tolerance is None:
            # The largest magnitude is at least this, wherever base and correction have their extremes.
            largest = max(base.most + least, base.least + most, -(base.least + most), -(base.most + least))
            tolerance = DEFAULT_RELATIVE_TOLERANCE * max(largest - error, 0)
        noise = max(2 * own_rounding, rounding / 10)
        stalled = self._watch.stalled(sweep, 4 * horizon * sweep.rounding)
        at_floor = reducible <= noise
        useful_span = 2 * max(tolerance - rounding, noise) / future if future else 0.0
        settled = error <= tolerance or at_floor or stalled
        return Certified(sweep, base, shift, error, policy_loss, tolerance, useful_span, at_floor, settled)
