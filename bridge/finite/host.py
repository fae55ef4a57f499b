"""Backups of a table on the CPU."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.finite.kernels import backup as kernels
from bridge.finite.kernels.elimination import close_gaps
from bridge.finite.kernels.threads import MOST_WORK, run_spans
from bridge.finite.sweeper import Sweeper
from bridge.finite.systems import policy_sweeps
from bridge.finite.table import Table

STRIDE_ENTRIES = 50_000  # what one call should sweep, for its overhead not to matter


class HostSweeper(Sweeper):
    """Also remembers which actions are out of the running, and passes them by."""

    def __init__(self, table: Table, discount: float, incumbents: Indices | None = None) -> None:
        super().__init__(table, discount, incumbents)
        self._gaps, self._moves = np.zeros(table.n_pairs, np.float32), np.empty((2, len(table.reach)))
        # Skipping rows of this width at random costs as much as computing them, which at least renews their gaps.
        self._crowd = 0.05 + table.n_states / table.n_pairs if 6 < table.width <= 16 else 1.0
        self._previous: Floats | None = None
        self._margin, self._calm = 0.0, False

    def _prepare(self, value: Floats) -> float:
        table, previous = self.table, value if self._previous is None else self._previous
        blocks = table.first_pair, table.reach, table.block_shift
        return close_gaps(value, previous, *blocks, self._margin, self._crowd, self._gaps, self._moves)

    def _back_up(self, value: Floats, discount: float, tie: float) -> tuple[Any, ...]:
        table, image, policy = self.table, np.empty(len(value)), np.empty(len(value), np.uint32)
        # While many actions are still computed, reading the incumbents from the table fetches their neighbours too.
        held = self._calm and self.selection.chosen is self._incumbents
        rows = self.selection.rows if held and self.selection.rows is not None else table.rows
        arguments = table.reward, discount, value, tie, self._incumbents, held, *rows, self._gaps, image, policy
        parts = run_spans(kernels.sweep, table.spans, *table.structure, *arguments)
        self._previous, self._margin = value, 4 * tie
        lows, highs, leasts, mosts, changes = zip(*parts, strict=True)
        self._calm = 250 * sum(changes) < len(value) and discount != 0
        return image, policy, min(lows), max(highs), min(leasts), max(mosts), any(changes)

    def repeat(self, value: Floats, count: int) -> Floats:
        table, value, spare = self.table, value.copy(), np.empty_like(value)
        batch = max(1, MOST_WORK // table.n_transitions)
        for done in range(0, count, batch):
            repeats = min(batch, count - done)
            arguments = *table.structure, table.reward, self.discount, 0.0, value, spare, repeats
            kernels.back_up_in_turn(0, len(value), False, *arguments)
            if repeats % 2:
                value, spare = spare, value
        return value

    def policy_sweeps(self, policy: Indices, residual: Floats, solution: Floats, count: int) -> Iterator[float]:
        rows = self.selection.of(self.table.rows_of(policy))
        stride = max(1, min(count, STRIDE_ENTRIES // len(rows.data)))
        return islice(policy_sweeps(rows, self.discount, residual, solution, stride), count // stride)


def relax(table: Table, discount: float, value: Floats, offset: float, count: int) -> None:
    """Make ``count`` Gauss-Seidel sweeps in each direction, in place, with rewards less ``offset``."""
    for backwards in (False, True) * count:
        for start, stop in table.spans:
            arguments = *table.structure, table.reward, discount, offset, value, value, 1
            kernels.back_up_in_turn(start, stop, backwards, *arguments)
