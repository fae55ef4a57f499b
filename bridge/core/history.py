"""The record of a solve."""

from collections.abc import Sequence
from typing import NamedTuple, overload

import numpy as np

from bridge.core.arrays import Flags, Floats, Indices
from bridge.core.text import counted, duration


class Record(NamedTuple):
    """The error after a number of iterations, and the time taken until then."""

    iteration: int
    error: float
    seconds: float
    policy_changed: bool = False


class History(Sequence[Record]):
    """The records of a solve, oldest first, and their columns as arrays."""

    def __init__(self, records: list[Record]) -> None:
        # A view of the list as it is now, so that a callback on every iteration copies nothing.
        self._records, self._length = records, len(records)

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        if isinstance(index, slice):
            return self._records[: self._length][index]
        return self._records[range(self._length)[index]]

    @property
    def iterations(self) -> Indices:
        return np.array([record.iteration for record in self], dtype=np.intp)

    @property
    def errors(self) -> Floats:
        return np.array([record.error for record in self])

    @property
    def seconds(self) -> Floats:
        return np.array([record.seconds for record in self])

    @property
    def policy_changed(self) -> Flags:
        """For an MDP, whether each iteration's greedy policy differs from the one before."""
        return np.array([record.policy_changed for record in self], bool)

    @property
    def last(self) -> Record:
        """The newest record, or zeros for a solve that needed no iteration."""
        return self[-1] if self._length else Record(0, 0.0, 0.0)

    @property
    def summary(self) -> str:
        return f"{counted(self.last.iteration, 'iteration')}, {duration(self.last.seconds)}"

    def __repr__(self) -> str:
        return f"History({self.summary})"
