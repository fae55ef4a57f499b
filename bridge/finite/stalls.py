"""Noticing that an iteration has stopped making progress."""

import math

from bridge.core.arrays import on_host
from bridge.finite.link import ALONE, Link
from bridge.finite.sweeper import Sweep


class StallWatch:
    """Policy iteration can go on for long without a smaller residual, so that alone is no stall."""

    def __init__(self, patience: int, link: Link = ALONE) -> None:
        self._link = link
        self._patience, self._least_span, self._idle = patience, math.inf, 0
        self._policies: set[float] = set()

    def stalled(self, sweep: Sweep, noise: float) -> bool:
        """Whether the residual has had no new low for a while, and either may be ``noise`` or the policy cycles."""
        span = sweep.high - sweep.low
        if span < self._least_span:
            self._least_span, self._idle = span, 0
            self._policies.clear()
            return False
        self._idle += 1
        if self._idle >= 10 * self._patience and sweep.changed:
            if (digest := self._link.sums(hash(on_host(sweep.policy).tobytes()) >> 20)[0]) in self._policies:
                return True
            self._policies.add(digest)
        return self._idle >= self._patience and span <= noise
