"""The messages between ranks."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.errors import BridgeError, ModelError
from bridge.finite.link import Link

give_way: Callable[[], None] = getattr(os, "sched_yield", lambda: None)


@contextmanager
def together(comm: Any) -> Iterator[None]:
    """If the block fails on any rank, it fails on all, so that none is left waiting for a message."""
    failure = None
    try:
        yield
    except Exception as error:
        failure = error
    kind = type(failure) if isinstance(failure, BridgeError) else ModelError
    reports = comm.allgather(None if failure is None else (kind, str(failure)))
    if failure is not None and all(report == reports[0] for report in reports):
        raise failure
    for rank, report in enumerate(reports):
        if report is not None:
            raise report[0](f"On rank {rank}: {report[1]}") from failure


def agreed(comm: Any, **settings: Any) -> None:
    plain = {name: given.item() if isinstance(given, np.generic) else given for name, given in settings.items()}
    first, *others = comm.allgather({name: repr(given) for name, given in plain.items()})
    for rank, other in enumerate(others, 1):
        if differing := [name for name in first | other if first.get(name) != other.get(name)]:
            name = differing[0]
            raise ModelError(
                f"{name} is {first.get(name)} on rank 0, but {other.get(name)} on rank {rank}. They must agree."
            )


def among_the_working(comm: Any, has_states: tuple[bool, ...]) -> Any:
    """A private communicator of the ranks with states. It is kept with ``comm``, since MPI has room for few, and
    freeing one from the garbage collector can deadlock.
    """
    if (known := comm.Get_attr(_key())) is None:
        comm.Set_attr(_key(), known := {})
    if has_states not in known:
        known[has_states] = comm.Split(int(not has_states[comm.rank]))
    return known[has_states]


@cache
def _key() -> int:
    from mpi4py import MPI

    def release(_: Any, __: int, known: dict[Any, Any]) -> None:
        for each in known.values():
            each.free()

    return MPI.Comm.Create_keyval(delete_fn=release)


class Halo(Link):
    """Each rank sends only the values that another's rows need. Reductions are gathered and then done by each rank in
    one order, so all get the same bits.
    """

    def __init__(self, comm: Any, first: int, size: int, needed: Indices) -> None:
        """``needed`` has the ghosts' global numbers, rising."""
        self.comm, self.ghosts = comm, len(needed)
        cuts = needed.searchsorted([*comm.allgather(first), np.iinfo(np.int64).max])
        asked = comm.alltoall(np.split(needed, cuts[1:-1]))
        self._places: Any = slice(size, None)
        self._sent, self._inbox = np.concatenate(asked) - first, np.empty(len(needed))
        self._outbox, ends = np.empty(len(self._sent)), np.cumsum([0, *map(len, asked)])
        self._receiving, self._sending = (
            [(box[start:stop], rank) for rank, (start, stop) in enumerate(pairwise(edges)) if stop > start]
            for box, edges in ((self._inbox, cuts), (self._outbox, ends))
        )

    def fill(self, vector: Floats) -> None:
        self._outbox[:] = vector[self._sent]
        _wait(
            *(self.comm.Irecv(*each) for each in self._receiving), *(self.comm.Isend(*each) for each in self._sending)
        )
        vector[self._places] = self._inbox

    def clear(self, vector: Floats) -> float:
        removed, vector[self._places] = float(np.square(vector[self._places]).sum()), 0
        return removed

    def sums(self, *numbers: float) -> tuple[float, ...]:
        return tuple(map(sum, self._gathered(*numbers)))

    def maxima(self, *numbers: float) -> tuple[float, ...]:
        return tuple(map(max, self._gathered(*numbers)))

    def span_and_sum(self, low: float, high: float, number: float) -> tuple[float, float]:
        lows, highs, numbers = self._gathered(low, high, number)
        return max(highs) - min(lows), sum(numbers)

    def extremes(self, vector: Floats) -> tuple[float, float]:
        lows, highs = self._gathered(*super().extremes(vector))
        return min(lows), max(highs)

    def median(self, number: float) -> float:
        return sorted(self._gathered(number)[0])[self.comm.size // 2]

    def reordered(self, order: Indices) -> "Halo":
        other, position = copy(self), np.empty(len(order), np.intp)
        position[order] = np.arange(len(order))
        other._places, other._sent = position[self._places], position[self._sent]
        return other

    def _gathered(self, *numbers: float) -> list[list[float]]:
        own, everyones = np.array(numbers, float), np.empty((self.comm.size, len(numbers)))
        _wait(self.comm.Iallgather(own, everyones))
        return everyones.T.tolist()


def _wait(*requests: Any) -> None:
    """MPI's own wait spins, which starves the rank that it waits for if there are more ranks than cores."""
    for request in requests:
        while not request.Test():
            give_way()
