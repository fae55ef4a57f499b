"""`Grid`."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.core.arrays import Flags, Floats, Indices, as_floats, as_indices, first_true, read_only
from bridge.core.errors import ModelError
from bridge.core.frozen import Frozen
from bridge.linear.reading import read_vector

MOST_AXES = 6


class Grid(Frozen):
    """Evenly spaced nodes in a box, in C order. They include both ends, except ``upper`` on a periodic axis.

    ``points`` is a count for each axis, or one for all. ``periodic`` lists axis numbers.
    """

    lower: Floats
    upper: Floats
    shape: tuple[int, ...]
    periodic: tuple[int, ...]
    wraps: Flags
    spacing: Floats

    def __init__(
        self, lower: ArrayLike, upper: ArrayLike, points: ArrayLike, periodic: Iterable[int] | int = ()
    ) -> None:
        n = as_floats(lower, "lower").size
        if not 1 <= n <= MOST_AXES:
            raise ModelError(f"A grid has 1 to {MOST_AXES} axes, but lower has {n} entries. For more states, use MPC.")
        lower, upper = read_vector(lower, "lower", n), read_vector(upper, "upper", n)
        if (place := first_true(~(lower < upper))) is not None:
            raise ModelError(f"Axis {place[0]} runs from {lower[place]} to {upper[place]}. lower must be below upper.")
        counts = as_indices(points, "points")
        if counts.shape not in ((), (n,)) or counts.min() < 2:
            raise ModelError(f"points must be one count or {n}, each at least 2, but is {points!r}.")
        listed = np.array(list(periodic) if isinstance(periodic, Iterable) else [] if periodic is None else [periodic])
        if listed.dtype == bool or not set((axes := as_indices(listed, "periodic")).tolist()) <= set(range(n)):
            raise ModelError(f"periodic must list axis numbers from 0 to {n - 1}, but is {periodic!r}.")
        counts, wraps = np.broadcast_to(counts, n), np.isin(range(n), axes)
        self._set(lower=read_only(lower), upper=read_only(upper), shape=tuple(counts.tolist()), wraps=read_only(wraps))
        self._set(
            periodic=tuple(np.flatnonzero(wraps).tolist()), spacing=read_only((upper - lower) / (counts - ~wraps))
        )

    @property
    def points(self) -> tuple[int, ...]:
        return self.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def axes(self) -> list[Floats]:
        """The nodes' coordinates along each axis."""
        ends = zip(self.lower, self.upper, self.shape, self.wraps, strict=True)
        return [np.linspace(lower, upper, count, endpoint=not wraps) for lower, upper, count, wraps in ends]

    @property
    def nodes(self) -> Floats:
        """All nodes, (size, n)."""
        return self.columns(np.arange(self.size)).T.copy()

    @property
    def layout(self) -> tuple[tuple[int, ...], tuple[bool, ...]]:
        """For the kernels, which are compiled for each length of these tuples."""
        return self.shape, tuple(self.wraps.tolist())

    def columns(self, nodes: Indices) -> Floats:
        return np.array(
            [axis[index] for axis, index in zip(self.axes, np.unravel_index(nodes, self.shape), strict=True)]
        )

    def in_cells(self, x: Floats) -> Floats:
        return (x - self.lower[:, None]) / self.spacing[:, None]

    def nearest(self, x: Floats) -> Indices:
        """The numbers of the nodes that are nearest to some columns."""
        modes: Any = tuple("wrap" if wraps else "clip" for wraps in self.wraps)
        return np.asarray(np.ravel_multi_index(tuple(self.in_cells(x).round().astype(int)), self.shape, modes))

    def wrapped(self, x: Floats, about: Any = None) -> Floats:
        """Columns with each periodic coordinate brought into the box, or to within half a turn of ``about``."""
        if self.periodic:
            x = x.copy()
            for axis in self.periodic:
                turn = self.upper[axis] - self.lower[axis]
                x[axis] -= turn * np.floor(
                    (x[axis] - (self.lower[axis] if about is None else about[axis] - turn / 2)) / turn
                )
        return x

    def coarser(self) -> "Grid":
        """The grid with about twice the spacing."""
        return Grid(
            self.lower,
            self.upper,
            np.maximum((np.array(self.shape) + 1) // 2, np.minimum(self.shape, 3)),
            self.periodic,
        )

    def __repr__(self) -> str:
        periodic = f", periodic={list(self.periodic)}" if self.periodic else ""
        return f"Grid({self.lower.tolist()}, {self.upper.tolist()}, {list(self.shape)}{periodic})"
