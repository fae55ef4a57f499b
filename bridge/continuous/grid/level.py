"""The problem on one grid: its backups, and the finite tables that stand for it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bridge.continuous.grid import kernels
from bridge.continuous.grid.field import Field
from bridge.continuous.grid.inputs import Lattice
from bridge.continuous.grid.rest import Rest
from bridge.continuous.grid.schemes import Moves, SemiLagrangian
from bridge.core.arrays import Flags, Floats, Indices
from bridge.core.monitor import Monitor
from bridge.finite.rows import Rows, offset_type, offsets
from bridge.finite.table import Table

CHUNK = 1 << 20  # pairs at a time
MOST_CACHED = 160_000_000  # numbers, for the moves of a whole level. Beyond that each backup calls the plant again
WHOLE_TABLE = 1_500_000  # entries, up to which a table has every input
WALL_SAMPLES = np.arange(1, 9) / 8  # along an edge
MOST_MULTILINEAR = 2  # axes. Above, stencils are simplices


class Chunk(NamedTuple):
    nodes: slice
    x: Floats
    moves: Moves


class Choice(NamedTuple):
    """Pairs for a table, in the order of their nodes: which of each node's moves, and their Q values."""

    moves: Moves
    kept: Flags
    q: Floats


class Level:
    """Goal nodes and those near a rest are ``fixed``: all their moves end the problem at their value."""

    def __init__(self, scheme: SemiLagrangian, lattice: Lattice, rests: Sequence[Rest], monitor: Monitor) -> None:
        self.scheme, self.lattice, self.rests, self.monitor = scheme, lattice, rests, monitor
        self.model, self.grid = scheme.model, scheme.grid
        self.simplex, self.row_width = stencil_of(scheme)
        self.is_whole = self.grid.size * len(lattice) * self.row_width <= WHOLE_TABLE
        self.fixed = np.full(self.grid.size, np.nan)
        self._cache: list[Chunk] = []
        self._is_cached = self.grid.size * len(lattice) * (self.model.n + 1) <= MOST_CACHED

    def chunks(self) -> Iterator[Chunk]:
        size = max(1, CHUNK // len(self.lattice))
        for index, first in enumerate(range(0, self.grid.size, size)):
            self.monitor.enforce_time_limit()
            chunk = (
                self._cache[index]
                if index < len(self._cache)
                else self._chunk(first, min(first + size, self.grid.size))
            )
            if self._is_cached and index == len(self._cache):
                self._cache.append(chunk)
            yield chunk

    def capturing(self, chunk: Chunk) -> Chunk:
        """The chunk with its moves ended wherever a rest is nearer than one step of the lattice.

        Only inputs between the lattice's points can hit a rest from there, so the lattice would call it out of reach.
        """
        near, model = np.zeros(chunk.x.shape[1], bool), self.model
        for rest in self.rests if model.plant.dt and model.plant.input_set is None else ():
            nodes = rest.x[:, None].repeat(len(self.lattice), axis=1)
            steps = abs(rest.offsets(self.grid, model.motion(nodes, self.lattice.points)).T / self.grid.spacing)
            gap = np.sort(steps.max(axis=1))[: 2 * model.m + 1][-1]
            near |= abs(rest.offsets(self.grid, chunk.x).T / self.grid.spacing).max(axis=1) <= gap
        if not near.any():
            return chunk
        targets, cost, origins = chunk.moves
        ended = (near[:, None] & (cost < np.inf)).ravel()
        return chunk._replace(moves=Moves(np.vstack([np.where(ended, np.nan, targets[0]), targets[1:]]), cost, origins))

    def improve(self, chunk: Chunk, field: Field, enough: float) -> tuple[Floats, Floats, Floats]:
        """The Q values on the lattice, the best inputs between its points too, and their Q values."""
        q, fixed = self.scheme.q_values(chunk.moves, field), self.fixed[chunk.nodes]

        def q_at(rows: Indices, inputs: Floats) -> Floats:
            return self.scheme.q_values(self.moves(chunk.x[:, rows], inputs, fixed[rows]), field)

        return q, *self.lattice.search(q, q_at, enough)

    def moves(self, x: Floats, inputs: Floats, fixed: Floats) -> Moves:
        return _ended(self.scheme.moves(x, inputs), fixed)

    def table(
        self, field: Field, choices: Iterator[Choice], most: int, discount: float, floor: float = -np.inf
    ) -> Table:
        """A table with at most ``most`` pairs for each node, whose Q values at ``field`` are the given ones.

        Its last state is the end. Its stencils are monotone, so whatever else a Q value holds goes into the cost,
        though it may not take that below ``floor``, or below the move's own cost if that is less.
        """

        def price(q: Floats, cost: Floats, expected: Floats, _: Floats) -> Floats:
            return np.maximum(q - discount * expected, np.minimum(cost, floor))

        return self.tabulate(field, choices, most, price, False)

    def tabulate(
        self,
        field: Field,
        choices: Iterator[Choice],
        most: int,
        price: Callable[[Floats, Floats, Floats, Floats], Floats],
        absorbing: bool,
    ) -> Table:
        """``price(q, cost, expected value, chance of leaving the box)`` gives the costs."""
        size, done, counts = self.grid.size, 0, []
        room = size * most * self.row_width + 1
        rows = Rows(np.zeros(size * most + 2, offset_type(room)), np.empty(room, np.uint32), np.empty(room))
        reward = np.zeros(size * most + 1)
        for moves, kept, q in choices:
            (targets, cost, origins), count = moves.chosen(kept), int(kept.sum())
            expected, exits = np.empty(count), np.empty(count)
            grid = self.scheme.outcomes, *field.layout, field.rows, self.simplex, absorbing
            kernels.write_rows(targets, origins, *grid, rows.indptr[done:], *rows[1:], expected, exits)
            reward[done : done + count], done = -price(q[kept], cost[:, 0], expected, exits), done + count
            counts.append(kept.sum(axis=1))
        last = int(rows.indptr[done])
        rows.indptr[done + 1], rows.columns[last], rows.data[last] = last + 1, size, 1
        rows = Rows(rows.indptr[: done + 2], rows.columns[: last + 1], rows.data[: last + 1])
        return Table(
            offsets(np.concatenate([*counts, [1]])), rows, reward[: done + 1], self.row_width + 4 * self.model.n
        )

    def policy_choices(self, inputs: Floats, alive: Flags) -> Iterator[Choice]:
        """One pair for each node, with its own cost. A node that is not alive ends at once."""
        for first in range(0, self.grid.size, CHUNK):
            part = slice(first, min(first + CHUNK, self.grid.size))
            x = self.grid.columns(np.arange(part.start, part.stop))
            moves = self.moves(x, inputs[:, part, None], np.where(alive[part], self.fixed[part], 0))
            yield Choice(moves, np.ones(moves.cost.shape, bool), moves.cost)

    def _chunk(self, first: int, last: int) -> Chunk:
        x, model, fixed = self.grid.columns(np.arange(first, last)), self.model, self.fixed[first:last]
        moves = self.scheme.moves(x, self.lattice.points)
        if self.rests:
            motion = moves.targets.reshape(len(x), *moves.cost.shape) - self.grid.in_cells(x)[:, :, None]
            fixed[((moves.cost == 0) & (abs(motion) < kernels.SNAP).all(axis=0)).any(axis=1)] = 0
        for rest in self.rests:
            inside, fixed[inside] = rest.near(self.grid, x)
        if (arrived := model.in_goal(x)).any():
            fixed[arrived] = model.terminal(x[:, arrived])
        if model.plant.obstacles is not None:
            fixed[self._walled(x)] = np.inf
        return Chunk(slice(first, last), x, _ended(moves, fixed))

    def _walled(self, x: Floats) -> Flags:
        """The nodes in an obstacle, and those just before one that is so thin that a stencil would span it."""
        walled = self.model.in_obstacle(x)
        for edge in () if self.model.plant.dt else np.diag(self.grid.spacing)[:, :, None]:
            *between, beyond = (self.model.in_obstacle(self.grid.wrapped(x + share * edge)) for share in WALL_SAMPLES)
            walled |= np.any(between, axis=0) & ~beyond
        return walled


def stencil_of(scheme: SemiLagrangian) -> tuple[bool, int]:
    """Whether stencils are simplices, and the most entries that a row can have."""
    n = scheme.model.n
    corners = 1 if not scheme.curved else n + 1 if n > MOST_MULTILINEAR else 2**n
    return n > MOST_MULTILINEAR, len(scheme.outcomes) * corners + 1


def side_by_side(first: Moves, second: Moves) -> Moves:
    n, count = len(first.targets), len(first.cost)
    targets = np.concatenate([moves.targets.reshape(n, count, -1) for moves in (first, second)], axis=2)
    return Moves(targets.reshape(n, -1), np.hstack([first.cost, second.cost]), first.origins)


def _ended(moves: Moves, fixed: Floats) -> Moves:
    if (known := fixed == fixed).any():
        moves.cost[known] = fixed[known, None]
        moves.targets[0].reshape(moves.cost.shape)[known] = np.nan
    return moves
