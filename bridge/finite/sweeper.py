"""Backups of a table on the CPU."""

from typing import NamedTuple

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.errors import ModelError
from bridge.finite.kernels import backup as kernels
from bridge.finite.kernels.elimination import close_gaps
from bridge.finite.kernels.threads import MOST_WORK, run_spans
from bridge.finite.table import Table

LARGEST_VALUE = 1e305


class Sweep(NamedTuple):
    """A backup of ``source``, and the numbers that bounds are made from."""

    source: Floats
    image: Floats
    policy: Indices  # the chosen pair of each state
    low: float  # the range of image - source
    high: float
    least: float  # the range of image
    most: float
    changes: int  # states whose pair is not the last sweep's
    rounding: float  # bounds the error of each entry of image, and of image - source
    tie: float  # bounds how far a chosen pair's computed Q value is below image


class Sweeper:
    """Backs up one value after another, remembering the last policy and which actions are out of the running."""

    def __init__(self, table: Table, discount: float, incumbents: Indices | None = None) -> None:
        self.table, self.discount = table, discount
        self._incumbents = table.first_pair[:-1] if incumbents is None else incumbents
        self._gaps = np.zeros(table.n_pairs, np.float32)
        self._moves = np.empty((2, len(table.reach)))
        self._previous: Floats | None = None
        self._margin = 0.0

    def sweep(self, value: Floats) -> Sweep:
        table, shift = self.table, self.table.block_shift
        previous = value if self._previous is None else self._previous
        size = close_gaps(value, previous, table.first_pair, table.reach, shift, self._margin, self._gaps, self._moves)
        tie = table.rounding(size, size)
        image, policy = np.empty(len(value)), np.empty(len(value), np.uint32)
        discount = self.discount if size else 0.0  # from zero, the transitions need not be read
        parts = run_spans(
            kernels.sweep,
            table.spans,
            *(*table.structure, table.reward, discount, value, tie),
            *(self._incumbents, self._gaps, image, policy),
        )
        if len(parts) == 1:
            low, high, least, most, changes = parts[0]
        else:
            lows, highs, leasts, mosts, counts = zip(*parts, strict=True)
            low, high, least, most, changes = min(lows), max(highs), min(leasts), max(mosts), sum(counts)
        require_representable(max(size, most, -least))
        self._previous, self._incumbents, self._margin = value, policy, 4 * tie
        return Sweep(
            value, image, policy, low, high, least, most, changes, table.rounding(size, max(most, -least)), tie
        )

    def repeat(self, value: Floats, count: int) -> Floats:
        """Make ``count`` backups without the bookkeeping, which on a small table takes most of the time."""
        table, value, spare = self.table, value.copy(), np.empty_like(value)
        model, batch = (*table.structure, table.reward, self.discount, 0.0), MOST_WORK // table.n_transitions
        for done in range(0, count, batch or 1):
            repeats = min(batch or 1, count - done)
            kernels.back_up_in_turn(0, len(value), False, *model, value, spare, repeats)
            if repeats % 2:
                value, spare = spare, value
        return value

    def relax(self, value: Floats, offset: float, count: int) -> None:
        """Make ``count`` Gauss-Seidel sweeps in each direction, in place, with rewards less ``offset``."""
        table = self.table
        for backwards in (False, True) * count:
            for span in table.spans:
                model = *table.structure, table.reward, self.discount, offset
                kernels.back_up_in_turn(*span, backwards, *model, value, value, 1)


def require_representable(size: float) -> None:
    if not size < LARGEST_VALUE:
        raise ModelError(
            f"Values grow beyond {LARGEST_VALUE:g}, too near the limit of float64. Divide the payoffs by a constant."
        )
