"""Backups of a table on the CPU."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.threads import MOST_WORK, run_spans
from bridge.finite.kernels import backup as kernels
from bridge.finite.kernels.elimination import close_gaps
from bridge.finite.link import ALONE, Link
from bridge.finite.sweeper import Sweeper
from bridge.finite.systems import policy_sweeps
from bridge.finite.table import Table

SHORT_ROW = 5  # entries
STRIDE_ENTRIES = 50_000  # what one call should sweep, for its overhead not to matter


class _Gaps:
    """How far each pair is known to trail another of its state. A sweep passes by those that still must."""

    def __init__(self, table: Table) -> None:
        self._table, self._margin = table, 0.0
        self.gaps, self._moves = np.zeros(table.n_pairs, np.float32), np.empty((2, len(table.reach)))
        # Skipping narrow rows at random costs as much as computing them, which at least renews their gaps.
        self._crowd = 0.05 + table.n_states / table.n_pairs if table.width <= 16 else 1.0
        self._previous: Floats | None = None

    def close(self, value: Floats) -> float:
        """Allow for the move to ``value``, and return its largest magnitude."""
        table, previous = self._table, value if self._previous is None else self._previous
        blocks = table.first_pair, table.reach, table.block_shift
        size = close_gaps(value, previous, *blocks, self._margin, self._crowd, self.gaps, self._moves)
        self._previous, self._margin = value, 4 * table.rounding(size, size)
        return size


class HostSweeper(Sweeper):
    def __init__(self, table: Table, discount: float, incumbents: Indices | None = None) -> None:
        super().__init__(table, discount, incumbents)
        worthwhile = table.n_transitions > SHORT_ROW * table.n_pairs and table.n_pairs > table.n_states
        self._gaps = _Gaps(table) if worthwhile else None
        self._calm = False  # whether the policy has all but stopped changing

    def _prepare(self, value: Floats) -> float:
        return max(float(value.max()), -float(value.min())) if self._gaps is None else self._gaps.close(value)

    def _back_up(self, value: Floats, discount: float, tie: float) -> tuple[Any, ...]:
        table, image, policy = self.table, np.empty(len(value)), np.empty(len(value), np.uint32)
        arguments = *table.structure, table.reward, discount, value, tie, self._incumbents
        if self._gaps is None:
            parts = run_spans(kernels.sweep_all, table.spans, *arguments, image, policy)
        else:
            # While many actions are still computed, reading incumbents from the table fetches their neighbours too.
            held = self._calm and self.selection.chosen is self._incumbents
            rows = self.selection.rows if held and self.selection.rows is not None else table.rows
            parts = run_spans(kernels.sweep, table.spans, *arguments, held, *rows, self._gaps.gaps, image, policy)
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


def relax(table: Table, discount: float, value: Floats, offset: float, count: int, link: Link = ALONE) -> None:
    """Make ``count`` Gauss-Seidel sweeps in each direction, in place, with rewards less ``offset``."""
    size, arguments = table.n_states - link.ghosts, (*table.structure, table.reward, discount, offset, value, value, 1)
    for backwards in (False, True) * count:
        for start, stop in table.spans:
            skipped = link.ghosts * backwards
            kernels.back_up_in_turn(start + skipped, min(stop, size) + skipped, backwards, *arguments)
        link.fill(value)
