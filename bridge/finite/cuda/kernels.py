"""GPU kernels, in the subset of Python that CuPy compiles. A variable keeps the type that it first has."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from cupyx import jit

from bridge.finite.kernels.backup import row_expectation

THREADS = 256  # in a block
WARP, WHOLE_WARP = 32, 0xFFFFFFFF

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental")  # nothing that a user could act on
    # CuPy expects the name of a decorator to contain "rawkernel".
    rawkernel: Callable[[Any], Any] = jit.rawkernel()
    device_rawkernel: Callable[[Any], Any] = jit.rawkernel(device=True)
expectation = device_rawkernel(row_expectation)


def sweep_kernel(lanes: int) -> Any:
    """The backup, with ``lanes`` neighbouring threads to a row, so that they read a wide row together."""

    def sweep(
        first_pair: Any,
        starts: Any,
        stops: Any,
        columns: Any,
        data: Any,
        reward: Any,
        discount: Any,
        value: Any,
        tie: Any,
        incumbents: Any,
        tile: Any,
        image: Any,
        policy: Any,
    ) -> None:
        # A block owns `tile` states. It computes their pairs a batch at a time, then each state reads its own.
        q = jit.shared_memory(np.float64, THREADS)
        thread = jit.threadIdx.x
        first_state = jit.blockIdx.x * tile
        last_state = min(first_state + tile, np.uint32(image.size))
        state = min(first_state + thread, last_state - np.uint32(1))
        owns = first_state + thread < last_state
        mine, mine_end, incumbent = first_pair[state], first_pair[state + np.uint32(1)], incumbents[state]
        choice, best, kept = incumbent, np.float64(-np.inf), np.float64(-np.inf)
        end = first_pair[last_state]
        for batch in range(first_pair[first_state], end, np.uint32(THREADS)):
            for turn in range(lanes):
                slot = np.uint32(turn * (THREADS // lanes)) + thread // np.uint32(lanes)
                pair, total = batch + slot, np.float64(0)
                if pair < end and discount != 0:
                    begin = starts[pair] + thread % np.uint32(lanes)
                    total = expectation(begin, stops[pair], np.uint32(lanes), columns, data, value)
                distance = np.int32(lanes // 2)
                while distance > 0:
                    total += jit.shfl_xor_sync(WHOLE_WARP, total, distance)
                    distance >>= np.int32(1)
                if pair < end and thread % np.uint32(lanes) == 0:
                    q[slot] = reward[pair] + discount * total
            jit.syncthreads()
            if owns:
                for own in range(max(mine, batch), min(mine_end, batch + np.uint32(THREADS))):
                    candidate = q[own - batch]
                    if own == incumbent:
                        kept = candidate
                    if candidate > best:
                        best, choice = candidate, own
            jit.syncthreads()
        if owns:
            image[state] = best
            policy[state] = choice if best > kept + tie else incumbent

    return rawkernel(sweep)


@device_rawkernel
def warp_max(number: Any) -> Any:
    distance = np.int32(WARP // 2)
    while distance > 0:
        number = max(number, jit.shfl_xor_sync(WHOLE_WARP, number, distance))
        distance >>= np.int32(1)
    return number


@device_rawkernel
def block_max(number: Any, column: Any, maxima: Any, shared: Any) -> None:
    thread = jit.threadIdx.x
    number = warp_max(number)
    jit.syncthreads()
    if thread % WARP == 0:
        shared[thread // WARP] = number
    jit.syncthreads()
    number = warp_max(shared[thread % (jit.blockDim.x // WARP)])
    if thread == 0:
        maxima[jit.blockIdx.x * 5 + np.uint32(column)] = number


@rawkernel
def measure(value: Any, image: Any, incumbents: Any, policy: Any, maxima: Any) -> None:
    """For each block, the maxima of minus and plus the residual, minus and plus the image, and policy changes."""
    shared = jit.shared_memory(np.float64, WARP)
    low, high, least, most = np.float64(-np.inf), np.float64(-np.inf), np.float64(-np.inf), np.float64(-np.inf)
    changed = np.float64(0)
    for state in range(jit.grid(1), np.uint32(image.size), jit.gridsize(1)):
        entry = image[state]
        residual = entry - value[state]
        low, high, least, most = max(low, -residual), max(high, residual), max(least, -entry), max(most, entry)
        if policy[state] != incumbents[state]:
            changed = np.float64(1)
    block_max(low, 0, maxima, shared)
    block_max(high, 1, maxima, shared)
    block_max(least, 2, maxima, shared)
    block_max(most, 3, maxima, shared)
    block_max(changed, 4, maxima, shared)


@rawkernel
def gather(
    chosen: Any, starts: Any, indptr: Any, source_columns: Any, source_data: Any, columns: Any, data: Any
) -> None:
    """Copy the chosen rows, with four threads to each."""
    row = jit.blockIdx.x * np.uint32(THREADS // 4) + jit.threadIdx.x // np.uint32(4)
    if row < chosen.size:
        source, first = starts[chosen[row]], indptr[row]
        for k in range(first + jit.threadIdx.x % np.uint32(4), indptr[row + np.uint32(1)], np.uint32(4)):
            columns[k], data[k] = source_columns[source + (k - first)], source_data[source + (k - first)]


@rawkernel
def propagate(
    indptr: Any, columns: Any, data: Any, discount: Any, residual: Any, following: Any, solution: Any
) -> None:
    """One sweep of a fixed policy, in residual form."""
    state = jit.grid(1)
    if state < solution.size:
        entry = expectation(indptr[state], indptr[state + np.uint32(1)], np.uint32(1), columns, data, residual)
        following[state] = discount * entry
        solution[state] += discount * entry
