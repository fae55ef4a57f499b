"""Sharing a kernel's range among threads.

numba's own threading layers either abort on concurrent calls or die in a forked child, depending on what
is installed. Python threads around kernels that release the GIL do neither, and are as fast.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

T = TypeVar("T")
Spans = Sequence[tuple[int, int]]

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = max(1, int(os.environ.get("NUMBA_NUM_THREADS") or _CORES))
LEAST_WORK = 250_000  # matrix entries that repay waking a thread
MOST_WORK = 20_000_000  # matrix entries between two chances to notice Ctrl-C


_most = ContextVar("most_threads", default=1 << 20)


@contextmanager
def at_most_threads(count: int) -> Iterator[None]:
    """For a process that shares its cores with others of the same solve."""
    token = _most.set(max(count, 1))
    try:
        yield
    finally:
        _most.reset(token)


def even_spans(size: int, work: int) -> Spans:
    """Cut a range that holds ``work`` matrix entries. The cuts ignore the thread count, so results do too."""
    count = max(min(work // LEAST_WORK, 16), work // MOST_WORK)
    return list(pairwise(size * cut // count for cut in range(count + 1))) if count > 1 else [(0, size)]


def run_spans(kernel: Callable[..., T], spans: Spans, *arguments: Any) -> list[T]:
    """Call ``kernel(start, stop, *arguments)`` for each span, and return the results in order."""
    if len(spans) == 1:
        return [kernel(*spans[0], *arguments)]
    results: list[Any] = [None] * len(spans)
    waiting = enumerate(spans)

    def work() -> None:
        for slot, span in waiting:
            results[slot] = kernel(*span, *arguments)

    helpers = [_pool().submit(work) for _ in range(min(THREADS, _most.get(), len(spans)) - 1)]
    try:
        work()
    finally:
        for _ in waiting:  # after an interrupt, leave the helpers nothing to start
            pass
    for helper in helpers:
        if not helper.cancel():  # one still queued behind another solve is not needed
            helper.result()
    return results


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS - 1, thread_name_prefix="bridge")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork
