"""Interpolation, backups and stencils on a grid. Positions are in cells.

A field has a row for each node: its value, its risk of failing, and for each axis half the second difference of the
value on the edge to the next node. A node whose risk is above `DOOMED` has no value, and stencils leave it out.
"""

import math

import numpy as np

from bridge.core.arrays import Floats, Indices
from bridge.core.jit import inline, kernel, unsigned

VALUE, RISK, BEND = range(3)
DOOMED = 0.5
SNAP = 1e-9  # of a cell: a point this near a node or an edge is on it
PROBE = 0.25  # cells, over which the slope at the edge is measured

Shape = tuple[int, ...]
Wraps = tuple[bool, ...]


@inline
def _locate(shape: Shape, wraps: Wraps, place: Floats, cell: Indices) -> float:
    """From the point ``place[0]``, write its overshoot and its share of its cell, and that cell's offsets.

    Return how far outside the box it is.
    """
    stride, outside = 1, 0.0
    for axis in range(len(shape) - 1, -1, -1):
        count, position = shape[axis], place[0, axis]
        if wraps[axis]:
            inside = position = position - count * np.floor(position / count)
        else:
            inside = min(max(position, 0.0), count - 1.0)
        index = max(0, min(int(inside + SNAP), count - 1 if wraps[axis] else count - 2))
        share = inside - index
        place[1, axis], outside = position - inside, max(outside, abs(position - inside))
        place[2, axis] = 0.0 if share < SNAP else 1.0 if share > 1 - SNAP else share
        cell[0, axis], cell[1, axis] = index * stride, (index + 1) * stride if index + 1 < count else 0
        stride *= count
    return outside if outside > SNAP else 0.0


@inline
def _corner(shape: Shape, place: Floats, cell: Indices, corner: int, simplex: bool) -> tuple[int, float]:
    """A corner's node and its multilinear weight, or its weight in Kuhn's simplex, which most corners are not in."""
    node, weight, least_up, most_down = 0, 1.0, 1.0, 0.0
    for axis in range(len(shape)):
        share = place[2, axis]
        if corner >> (len(shape) - 1 - axis) & 1:
            node, weight, least_up = node + cell[1, axis], weight * share, min(least_up, share)
        else:
            node, weight, most_down = node + cell[0, axis], weight * (1 - share), max(most_down, share)
    return unsigned(node), max(least_up - most_down, 0.0) if simplex else weight


@inline
def _interpolate(field: Floats, shape: Shape, place: Floats, cell: Indices) -> tuple[float, float]:
    """The value, multilinear less its known error on a curved function, and the risk."""
    value = risk = total = 0.0
    for corner in range(1 << len(shape)):
        node, weight = _corner(shape, place, cell, corner, False)
        own = field[node, VALUE]
        for axis in range(len(shape)):
            if not corner >> (len(shape) - 1 - axis) & 1:
                own -= place[2, axis] * field[node, BEND + axis]
        risk += weight * field[node, RISK]
        weight = weight if field[node, RISK] <= DOOMED else 0.0
        value, total = value + weight * own, total + weight
    return value / total if total else np.inf, risk


@kernel
def _rise_outside(
    field: Floats, shape: Shape, wraps: Wraps, place: Floats, cell: Indices, edge: float, by: float
) -> float:
    """Beyond the box the value goes on rising at its slope. For a convex value that is a bound from below."""
    for axis in range(len(shape)):
        place[0, axis] -= place[1, axis] * (1 + PROBE / by)
    _locate(shape, wraps, place, cell)
    inner = _interpolate(field, shape, place, cell)[0]
    return (edge - inner) * by / PROBE if edge > inner else 0.0


@inline
def _outcome(
    shape: Shape, targets: Floats, pair: int, origins: Floats, origin: int, outcomes: Floats, index: int, place: Floats
) -> float:
    """Write where an outcome lands, and return its chance. ``outcomes`` has rows of an offset and a chance.

    With ``origins`` the scheme is upwind: outcomes are neighbours of the origin, and drift moves chance between them.
    """
    chance, jumps = outcomes[index, len(shape)], 0.0
    if not origins.size:
        for axis in range(len(shape)):
            place[0, axis] = targets[axis, pair] + outcomes[index, axis]
        return chance
    downwind = drifting = 0.0
    for axis in range(len(shape)):
        drift, jump = targets[axis, pair] - origins[axis, origin], outcomes[index, axis]
        place[0, axis] = origins[axis, origin] + jump
        jumps, downwind, drifting = jumps + abs(jump), downwind + max(drift * jump, 0.0), drifting + abs(drift)
    return chance - drifting if jumps == 0 else chance + downwind if jumps == 1 else chance


@kernel
def back_up(
    start: int,
    stop: int,
    targets: Floats,
    origins: Floats,
    cost: Floats,
    outcomes: Floats,
    shape: Shape,
    wraps: Wraps,
    field: Floats,
    discount: float,
    most_risk: float,
    q: Floats,
) -> None:
    """The Q values of some rows of ``cost``, (states, inputs). A target of NaN is the end."""
    place, cell = np.empty((3, len(shape))), np.empty((2, len(shape)), np.int64)
    for origin in range(start, stop):
        for choice in range(cost.shape[1]):
            pair, future = unsigned(origin * cost.shape[1] + choice), 0.0
            for index in range(0 if math.isnan(targets[0, pair]) else outcomes.shape[0]):
                chance = _outcome(shape, targets, pair, origins, origin, outcomes, index, place)
                if chance > 0:
                    outside = _locate(shape, wraps, place, cell)
                    value, risk = _interpolate(field, shape, place, cell)
                    if outside and value < np.inf and most_risk < np.inf:
                        value += _rise_outside(field, shape, wraps, place, cell, value, outside)
                    future += chance * value if risk <= most_risk else np.inf
                elif chance < -SNAP:
                    future = np.inf
            q[origin, choice] = cost[origin, choice] + discount * future if future < np.inf else np.inf


@kernel
def write_rows(
    targets: Floats,
    origins: Floats,
    outcomes: Floats,
    shape: Shape,
    wraps: Wraps,
    field: Floats,
    simplex: bool,
    absorbing: bool,
    indptr: Indices,
    columns: Indices,
    data: Floats,
    expected: Floats,
    exits: Floats,
) -> None:
    """Each target's monotone stencil, the value that it expects, and its chance of leaving the box.

    The rows go on from ``indptr[0]``. The column after the nodes is the end, as is leaving the box if ``absorbing``.
    """
    place, cell = np.empty((3, len(shape))), np.empty((2, len(shape)), np.int64)
    for pair in range(targets.shape[1]):
        first = last = np.int64(indptr[pair])
        ending, left, total = 1.0 if math.isnan(targets[0, pair]) else 0.0, 0.0, 0.0
        for index in range(0 if ending else outcomes.shape[0]):
            chance = _outcome(shape, targets, pair, origins, pair, outcomes, index, place)
            if not chance > 0:
                continue
            leaving = chance * min(_locate(shape, wraps, place, cell), 1.0)
            left, kept, chance = left + leaving, 0.0, chance - leaving if absorbing else chance
            for corner in range(1 << len(shape)):
                node, weight = _corner(shape, place, cell, corner, simplex)
                kept += weight if weight and field[node, RISK] <= DOOMED else 0.0
            ending += (leaving if absorbing else 0.0) + (0.0 if kept else chance)
            for corner in range(1 << len(shape) if kept and chance else 0):
                node, weight = _corner(shape, place, cell, corner, simplex)
                if weight and field[node, RISK] <= DOOMED:
                    weight *= chance / kept
                    total, slot = total + weight * field[node, VALUE], last
                    while slot > first and columns[slot - 1] > node:
                        slot -= 1
                    if slot > first and columns[slot - 1] == node:
                        data[slot - 1] += weight
                        continue
                    for later in range(last, slot, -1):
                        columns[later], data[later] = columns[later - 1], data[later - 1]
                    columns[slot], data[slot], last = node, weight, last + 1
        if ending:
            columns[last], data[last], last = field.shape[0], ending, last + 1
        indptr[pair + 1], expected[pair], exits[pair] = last, total, left


@kernel
def measure_bends(field: Floats, count: int, stride: int, wraps: bool, column: int) -> None:
    """Along one axis, limit the second differences at each edge's ends by their harmonic mean.

    That keeps the fourth order where the value is smooth, and at a kink it leaves interpolation linear.
    """
    second = np.empty(count + 1)
    for block in range(0, field.shape[0], count * stride):
        for first in range(block, block + stride):
            for index in range(count):
                here = first + index * stride
                before, after = first + (index - 1) % count * stride, first + (index + 1) % count * stride
                risk = max(field[before, RISK], field[here, RISK], field[after, RISK])
                known = risk <= DOOMED and (wraps or 0 < index < count - 1)
                second[index] = field[before, VALUE] - 2 * field[here, VALUE] + field[after, VALUE] if known else np.nan
            second[count] = second[0]
            for index in range(count):
                low, high = second[index], second[index + 1]
                if math.isnan(low) and index + 2 <= count:
                    low = second[index + 2]
                elif math.isnan(high) and index > 0:
                    high = second[index - 1]
                field[first + index * stride, column] = low * (high / (low + high)) if low * high > 0 else 0.0


@kernel
def best_on_lattice(q: Floats, counts: Indices, best: Indices, position: Floats, blocked: Indices) -> None:
    """For each row of Q values on a lattice of inputs: the least, and the vertex of the parabola around it.

    The vertex is in the lattice's own steps. A row is ``blocked`` if a barred input lies next to its best one.
    """
    m = counts.size
    strides, centre = np.empty(m, np.int64), np.empty(m)
    slope, curvature = np.empty(m), np.empty((m, m))
    for axis in range(m - 1, -1, -1):
        strides[axis] = 1 if axis == m - 1 else strides[axis + 1] * counts[axis + 1]
    for row in range(q.shape[0]):
        least = 0
        for choice in range(1, q.shape[1]):
            least = choice if q[row, choice] < q[row, least] else least
        best[row], middle, total = least, 0, 0.0
        for i in range(m):
            position[row, i] = index = least // strides[i] % counts[i]
            index = min(max(index, 1), counts[i] - 2) if counts[i] > 2 else index
            centre[i], middle = index, middle + index * strides[i]
        for i in range(m):
            step = strides[i] if counts[i] > 2 else 0
            slope[i] = (q[row, middle + step] - q[row, middle - step]) / 2
            curvature[i, i] = q[row, middle + step] - 2 * q[row, middle] + q[row, middle - step]
            total += curvature[i, i]
            for j in range(i):
                other = strides[j] if counts[j] > 2 else 0
                along = q[row, middle + step + other] + q[row, middle - step - other]
                curvature[i, j] = curvature[j, i] = (
                    along - q[row, middle + step - other] - q[row, middle - step + other]
                ) / 4
                total += curvature[i, j]
        blocked[row] = q[row, least] < np.inf and not abs(total) < np.inf
        for _ in range((1 if m == 1 else 20) if abs(total) < np.inf else 0):
            for i in range(m):
                pull = slope[i]
                for j in range(m):
                    pull += curvature[i, j] * (position[row, j] - centre[j])
                if curvature[i, i] > 0:
                    position[row, i] = min(max(position[row, i] - pull / curvature[i, i], centre[i] - 1), centre[i] + 1)


@kernel
def take_in(rows: Floats, box: Floats, shape: Shape, wraps: Wraps, exits: Floats, most: float, x: Floats) -> int:
    """Write rows of states as wrapped columns. ``box`` has the lower corner, the spacing and the width.

    Return a row that is not finite, is outside the box, or has more than ``most`` of the field ``exits``; or else -1.
    """
    place, cell, doubted = np.empty((3, len(shape))), np.empty((2, len(shape)), np.int64), -1
    for row in range(rows.shape[0]):
        for axis in range(len(shape)):
            offset = rows[row, axis] - box[0, axis]
            if not abs(offset) < np.inf:
                return row
            turns = np.floor(offset / box[2, axis]) if wraps[axis] else 0.0
            x[axis, row], place[0, axis] = rows[row, axis] - turns * box[2, axis], offset / box[1, axis]
        if _locate(shape, wraps, place, cell) > 0:
            doubted = row
        elif exits.size:
            chance = _interpolate(exits, shape, place, cell)[0]
            doubted = row if chance > most else doubted
    return doubted
