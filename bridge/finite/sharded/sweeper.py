"""Backups of one shard. Values have an entry for each ghost too, which is kept current."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.threads import even_spans, run_spans
from bridge.finite.kernels.backup import sweep_all
from bridge.finite.link import Link
from bridge.finite.sweeper import Sweeper
from bridge.finite.systems import policy_sweeps
from bridge.finite.table import Table


class ShardSweeper(Sweeper):
    def __init__(self, table: Table, discount: float, incumbents: Indices | None, link: Link) -> None:
        width, reward_error = link.maxima(table.width, table.reward_error)  # so that all ranks prove the same bound
        super().__init__(replace(table, width=int(width), reward_error=reward_error), discount, incumbents)
        self.link, self._spans = link, even_spans(table.n_states - link.ghosts, table.n_transitions)

    def on(self, table: Table, incumbents: Indices) -> Sweeper:
        return ShardSweeper(table, self.discount, incumbents, self.link)

    def _prepare(self, value: Floats) -> float:
        self.link.fill(value)
        return max(map(abs, self.link.extremes(value)))

    def _back_up(self, value: Floats, discount: float, tie: float) -> tuple[Any, ...]:
        table, image, policy = self.table, np.empty(len(value)), self._incumbents.copy()
        arguments = *table.structure, table.reward, discount, value, tie, self._incumbents, image, policy
        signs = np.array([-1, 1, -1, 1, 1])
        found = np.array(self.link.maxima(*(signs * run_spans(sweep_all, self._spans, *arguments)).max(axis=0)))
        self.link.fill(image)
        return image, policy, *(signs * found).tolist()

    def policy_sweeps(self, policy: Indices, residual: Floats, solution: Floats, count: int) -> Iterator[float]:
        rows = self.selection.of(self.table.rows_of(policy))
        return islice(policy_sweeps(rows, self.discount, residual, solution, 1, self.link), count)
