"""Backups that are not a plain maximum of expectations: worst cases, and soft maxima.

They are still monotone, and shift with a constant, which is all that the discounted bounds use.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.finite.sweeper import Sweeper
from bridge.finite.table import Table


class PairwiseSweeper(Sweeper):
    """Computes ``q`` for every pair, and then ``combine``s each state's into a value and a pair.

    The table's ``width`` and ``reward_error`` must cover the rounding of both.
    """

    refinable = False

    def __init__(
        self,
        table: Table,
        discount: float,
        q: Callable[[Floats], Floats],
        combine: Callable[[Floats], tuple[Floats, Indices]],
    ) -> None:
        super().__init__(table, discount)
        self._q, self._combine = q, combine

    def _prepare(self, value: Floats) -> float:
        return float(abs(value).max())

    def _back_up(self, value: Floats, discount: float, tie: float) -> tuple[Any, ...]:
        image, policy = self._combine(self._q(value))
        residual = image - value
        ranges = map(float, (residual.min(), residual.max(), image.min(), image.max()))
        return image, policy, *ranges, not np.array_equal(policy, self._incumbents)
