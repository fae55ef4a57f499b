"""The inputs that are tried at every state, and the search between them."""

from collections.abc import Callable
from functools import cached_property
from itertools import product

import numpy as np

from bridge.continuous.bounds import Box
from bridge.continuous.grid.kernels import best_on_lattice
from bridge.core.arrays import Flags, Floats, Indices

MOST_ZOOMS = 12


class Lattice:
    """Evenly spaced inputs in a box, in C order, or a list of them. ``points`` is (m, a)."""

    def __init__(self, box: Box, counts: Indices, listed: Floats | None = None) -> None:
        self.box, self.is_listed = box, listed is not None
        self.counts = np.where(box.upper > box.lower, counts, 1).astype(np.int64)
        self.spacing = (box.upper - box.lower) / np.maximum(self.counts - 1, 1)
        axes = map(np.linspace, *box, self.counts)
        self.points = (
            np.array(np.meshgrid(*axes, indexing="ij")).reshape(len(counts), -1) if listed is None else listed.T.copy()
        )
        if self.is_listed:
            self.counts = np.ones(len(counts), np.int64)

    def __len__(self) -> int:
        return self.points.shape[1]

    @cached_property
    def extremes(self) -> Flags:
        """The corners, between which a bang-bang policy switches."""
        return ((self.points == self.box.lower[:, None]) | (self.points == self.box.upper[:, None])).all(axis=0)

    def best(self, q: Floats) -> tuple[Indices, Floats, Flags]:
        """For rows of Q values: the best point, the parabola's vertex there, (m, k), and whether it is blocked."""
        best, position, blocked = _best(q, self.counts)
        if self.is_listed:
            return best, self.points[:, best], np.zeros(len(q), bool)
        return best, np.minimum(self.box.lower + position * self.spacing, self.box.upper).T, blocked

    def search(self, q: Floats, q_at: Callable[[Indices, Floats], Floats], enough: float) -> tuple[Floats, Floats]:
        """The best inputs, (m, k), and their Q values. ``q_at(rows, inputs)`` gives more of those, for (m, rows, a).

        Ever smaller lattices are laid around the best input, for as long as that gains more than ``enough``.
        """
        best, vertex, blocked = self.best(q)
        inputs, least = self.points[:, best], q[np.arange(len(q)), best]
        rows, span = np.arange(len(q)), self.spacing[:, None]
        around, expected = np.array(list(product(*[(-1.0, 0.0, 1.0)] * len(span)))).T, least.copy()
        for zoom in range(MOST_ZOOMS + 1):
            if len(moved := np.flatnonzero((vertex != inputs[:, rows]).any(axis=0))):
                found = q_at(rows[moved], vertex[:, moved, None])[:, 0]
                better = moved[found < least[rows[moved]]]
                inputs[:, rows[better]], least[rows[better]] = vertex[:, better], found[found < least[rows[moved]]]
            rows, span = rows[blocked | (expected[rows] - least[rows] > enough)], span / 2
            if not len(rows) or zoom == MOST_ZOOMS:
                break
            centre = inputs[:, rows].clip(self.box.lower[:, None] + span, self.box.upper[:, None] - span)
            trials = centre[:, :, None] + (span * around)[:, None, :]
            expected[rows], q = least[rows], q_at(rows, trials)
            best, position, blocked = _best(q, np.full(len(span), 3))
            better = np.flatnonzero(q[np.arange(len(q)), best] < least[rows])
            inputs[:, rows[better]], least[rows[better]] = trials[:, better, best[better]], q[better, best[better]]
            vertex = centre + span * (position.T - 1)
        return inputs.clip(self.box.lower[:, None], self.box.upper[:, None]), least


def _best(q: Floats, counts: Indices) -> tuple[Indices, Floats, Flags]:
    best, position, blocked = np.empty(len(q), np.int64), np.empty((len(q), len(counts))), np.empty(len(q), bool)
    best_on_lattice(q, counts, best, position, blocked)
    return best, position, blocked
