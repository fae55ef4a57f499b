"""Backups of a table on the GPU. Only a few numbers cross to the host in an iteration."""

import weakref
from collections.abc import Iterator
from functools import cache
from typing import Any

import cupy
import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.finite.cuda import kernels
from bridge.finite.cuda.kernels import THREADS, WARP
from bridge.finite.rows import offset_type
from bridge.finite.sweeper import Sweeper
from bridge.finite.table import Table

MEASURING_BLOCKS, MEASURING_THREADS = 256, 1024
ENTRIES_PER_LANE = 3

_sweep_kernel = cache(kernels.sweep_kernel)
_copies: dict[tuple[int, int], Any] = {}


def resident(array: Any) -> Any:
    """The current GPU's copy of one of a table's arrays. It is made once, and freed when the array is."""
    key = id(array), cupy.cuda.get_device_id()
    if key not in _copies:
        _copies[key] = cupy.asarray(array)
        weakref.finalize(array, _copies.pop, key, None)
    return _copies[key]


class DeviceSweeper(Sweeper):
    usual_policy_sweeps = 100  # a backup's round trips to the host cost as much as dozens of sweeps

    def __init__(self, table: Table, discount: float, incumbents: Indices | None = None) -> None:
        super().__init__(table, discount, incumbents)
        indptr, self._columns, self._data = map(resident, table.rows)
        self._starts, self._stops = indptr[:-1], indptr[1:]
        if table.row_of is not None:
            self._starts, self._stops = (ends[resident(table.row_of)] for ends in (self._starts, self._stops))
        structure = resident(table.first_pair), self._starts, self._stops, self._columns, self._data
        self._model = *structure, resident(table.reward)
        wanted = table.n_transitions // (ENTRIES_PER_LANE * table.n_pairs)
        self._kernel = _sweep_kernel(min(WARP, 1 << max(0, wanted.bit_length() - 1)))
        self._tile = max(1, THREADS * table.n_states // table.n_pairs)
        self._maxima = cupy.empty(5 * MEASURING_BLOCKS)
        self._last: tuple[Any, float] = None, 0.0  # the last image, and its largest magnitude

    def place(self, array: Any) -> Any:
        return cupy.asarray(array)

    def _prepare(self, value: Floats) -> float:
        return self._last[1] if value is self._last[0] else max(map(abs, self._range(value)))

    def _back_up(self, value: Floats, discount: float, tie: float) -> tuple[Any, ...]:
        image, policy = self._launch(value, discount, tie)
        low, high, least, most, changed = self._measure(value, image, policy)
        self._last = image, max(most, -least)
        return image, policy, low, high, least, most, changed

    def repeat(self, value: Floats, count: int) -> Floats:
        for _ in range(count):
            value, _ = self._launch(value, self.discount, 0.0)
        return value

    def policy_sweeps(self, policy: Indices, residual: Floats, solution: Floats, count: int) -> Iterator[float]:
        size = len(policy)
        ends = cupy.cumsum(self._stops[policy] - self._starts[policy], dtype=np.int64)
        entries = int(ends[-1])
        indptr = cupy.zeros(size + 1, offset_type(entries))
        indptr[1:] = ends
        columns, data = cupy.empty(entries, np.uint32), cupy.empty(entries)
        kernels.gather[_blocks(4 * size), THREADS](
            policy, self._starts, indptr, self._columns, self._data, columns, data
        )
        spare, step = cupy.empty_like(residual), kernels.propagate[_blocks(size), THREADS]
        for done in range(1, count + 1):
            step(indptr, columns, data, np.float64(self.discount), residual, spare, solution)
            residual, spare = spare, residual
            if done in (4, 8, 16) or done % 128 == 0:  # each look waits for the GPU
                low, high = self._range(residual)
                yield high - low

    def _launch(self, value: Floats, discount: float, tie: float) -> tuple[Any, Any]:
        image, policy = cupy.empty_like(value), cupy.empty_like(self._incumbents)
        arguments = np.float64(discount), value, np.float64(tie), self._incumbents, np.uint32(self._tile)
        self._kernel[-(-len(value) // self._tile), THREADS](*self._model, *arguments, image, policy)
        return image, policy

    def _measure(self, value: Floats, image: Floats, policy: Indices) -> list[float]:
        kernels.measure[MEASURING_BLOCKS, MEASURING_THREADS](value, image, self._incumbents, policy, self._maxima)
        return (self._maxima.get().reshape(-1, 5).max(axis=0) * (-1, 1, -1, 1, 1)).tolist()

    def _range(self, vector: Floats) -> list[float]:
        return self._measure(vector, vector, self._incumbents)[2:4]


def _blocks(threads: int) -> int:
    return -(-threads // THREADS)
