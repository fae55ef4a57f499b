"""Kernels of the point-based solver. A pair is ``point * A + action``, and its children are the beliefs that follow."""

from typing import Any

import numpy as np

from bridge.belief.packing import pack
from bridge.core.arrays import Floats, Indices
from bridge.core.jit import kernel

MOST_PACKED = 24  # states in a belief, above which it is interpolated from one point only: the sawtooth rule
WORTH_ENDING = 0.05  # of the gap: what the informed bound must gain, since ending hides where the gap arises

Model = tuple[Any, ...]  # `POMDP.arrays`
Points = tuple[Indices, Indices, Floats]  # compressed rows


@kernel
def _children(
    model: Model, points: Points, pair: int, ahead: Floats, sizes: Indices, states: Indices, chances: Floats
) -> float:
    """Write the belief before any observation, and a row of states and joint chances for each. Return the payoff."""
    starts, targets, odds, firsts, sights, likelihoods, gains = model[:7]
    (point, action), payoff = divmod(pair, gains.shape[1]), 0.0
    ahead[:], sizes[:] = 0, 0
    for entry in range(points[0][point], points[0][point + 1]):
        state, weight = points[1][entry], points[2][entry]
        row, payoff = state * gains.shape[1] + action, payoff + weight * gains[state, action]
        for move in range(starts[row], starts[row + 1]):
            ahead[targets[move]] += weight * odds[move]
    for state in range(len(ahead)):
        if ahead[state] > 0:
            row = state * gains.shape[1] + action
            for sight in range(firsts[row], firsts[row + 1]):
                seen, chance = sights[sight], ahead[state] * likelihoods[sight]
                if chance > 1e-280:
                    states[seen, sizes[seen]], chances[seen, sizes[seen]] = state, chance
                    sizes[seen] += 1
    return payoff


@kernel
def _room(model: Model) -> tuple[Floats, Indices, Indices, Floats]:
    shape = model[7], len(model[6])
    return np.empty(shape[1]), np.empty(shape[0], np.int64), np.empty(shape, np.int32), np.empty(shape)


@kernel
def _best(by_state: Floats, states: Indices, chances: Floats, worth: Floats) -> tuple[int, float]:
    """The column of ``by_state`` that is worth most at a belief."""
    for vector in range(by_state.shape[1]):
        worth[vector] = 0
    for entry in range(len(states)):
        row, chance = by_state[states[entry]], chances[entry]
        for vector in range(len(row)):
            worth[vector] += chance * row[vector]
    winner, most = 0, worth[0]
    for vector in range(by_state.shape[1]):
        if worth[vector] > most:
            winner, most = vector, worth[vector]
    return winner, most


@kernel
def best_at(start: int, stop: int, points: Points, by_state: Floats, winners: Indices, values: Floats) -> None:
    worth = np.empty(by_state.shape[1])
    for point in range(start, stop):
        first, last = points[0][point], points[0][point + 1]
        winners[point], values[point] = _best(by_state, points[1][first:last], points[2][first:last], worth)


@kernel
def look_ahead(
    start: int,
    stop: int,
    model: Model,
    points: Points,
    pairs: Indices,
    by_state: Floats,
    q: Floats,
    winners: Indices,
    values: Floats,
) -> None:
    """Each pair's Q value over some vectors, and each child's best vector and its worth times its chance.

    An observation that cannot happen gets the vector that suits the likeliest one.
    """
    (ahead, sizes, states, chances), worth = _room(model), np.empty(by_state.shape[1])
    for index in range(start, stop):
        total, usual = _children(model, points, pairs[index], ahead, sizes, states, chances), 0
        for seen in range(len(sizes)):
            winners[index, seen], values[index, seen] = -1, 0.0
            if sizes[seen]:
                found = _best(by_state, states[seen, : sizes[seen]], chances[seen, : sizes[seen]], worth)
                winners[index, seen], values[index, seen] = found
                total, usual = total + model[8] * found[1], seen if sizes[seen] > sizes[usual] else usual
        for seen in range(len(sizes)):
            if not sizes[seen]:
                winners[index, seen] = max(winners[index, usual], 0)
        q[index] = total


@kernel
def follow_plans(
    start: int, stop: int, model: Model, actions: Indices, onward: Indices, vectors: Floats, image: Floats
) -> None:
    """The vector of taking an action, and then going on with the vector that each observation names."""
    starts, targets, odds, firsts, sights, likelihoods, gains = model[:7]
    arriving = np.empty(len(gains))
    for plan in range(start, stop):
        for state in range(len(gains)):
            row, total = state * gains.shape[1] + actions[plan], 0.0
            for sight in range(firsts[row], firsts[row + 1]):
                total += likelihoods[sight] * vectors[onward[plan, sights[sight]], state]
            arriving[state] = total
        for state in range(len(gains)):
            row, total = state * gains.shape[1] + actions[plan], 0.0
            for move in range(starts[row], starts[row + 1]):
                total += odds[move] * arriving[targets[move]]
            image[plan, state] = gains[state, actions[plan]] + model[8] * total


@kernel
def write_children(model: Model, points: Points, pairs: Indices, seen: Indices, beliefs: Floats) -> None:
    ahead, sizes, states, chances = _room(model)
    for index in range(len(pairs)):
        _children(model, points, pairs[index], ahead, sizes, states, chances)
        for entry in range(sizes[seen[index]]):
            beliefs[index, states[seen[index], entry]] = chances[seen[index], entry]


@kernel
def _mixture(
    points: Points,
    dips: Floats,
    by_dip: Indices,
    inverse: Floats,
    place: Indices,
    size: int,
    room: Floats,
    names: Indices,
) -> tuple[Indices, Floats]:
    """Points and weights that fit under a belief, and dip as far as they can below the plane through the corners.

    ``inverse`` has the reciprocal of each of the belief's chances, or infinity, and ``place`` their positions.
    """
    indptr, states, chances = points
    count, best, winner, share = 0, 0.0, -1, 0.0
    columns, gains = room[: min(size, MOST_PACKED)], room[-1]
    for point in by_dip:
        peak, limit = 0.0, np.inf if size <= MOST_PACKED or not best else dips[point] / best
        for entry in range(indptr[point], indptr[point + 1]):
            peak = max(peak, chances[entry] * inverse[states[entry]])
            if peak >= limit:
                break
        if peak >= limit:
            continue
        if size > MOST_PACKED:
            best, winner, share = dips[point] / peak, point, 1 / peak
            continue
        for row in range(size):
            columns[row, count] = 0
        for entry in range(indptr[point], indptr[point + 1]):
            columns[place[states[entry]], count] = chances[entry] * inverse[states[entry]] / peak
        gains[count], names[count] = dips[point] / peak, point
        count += 1
    if not count:
        return np.full(1, winner), np.full(1, share)
    basis, weights, _ = pack(columns, count, gains, 4 * size + 4)
    for row in range(size):
        if basis[row] >= 0:
            weights[row] *= gains[basis[row]] / dips[names[basis[row]]]
            basis[row] = names[basis[row]]
    return basis, weights


@kernel
def interpolate(
    start: int,
    stop: int,
    model: Model,
    points: Points,
    pairs: Indices,
    upper: Floats,
    lower: Floats,
    dips: Floats,
    by_dip: Indices,
    informed: Floats,
    payoffs: Floats,
    lengths: Indices,
    floors: Floats,
) -> tuple[Indices, Floats]:
    """Write each pair's children as mixtures of points, and return the entries of those rows.

    Point 0 is the end and the corners follow it. A child on which the ``informed`` bound is lower ends, and adds that
    to the payoff. ``floors`` are each child's mixture of the ``lower`` values.
    """
    ahead, sizes, states, chances = _room(model)
    inverse, place, used = np.full(len(ahead), np.inf), np.empty(len(ahead), np.int64), np.zeros(len(ahead))
    room, names = np.empty((MOST_PACKED + 1, len(by_dip))), np.empty(len(by_dip), np.int64)
    row, worth = np.zeros(len(upper)), np.empty(informed.shape[1])
    columns, data, filled = np.empty(len(upper), np.int32), np.empty(len(upper)), 0
    for index in range(start, stop):
        payoffs[index] = _children(model, points, pairs[index], ahead, sizes, states, chances)
        for seen in range(len(sizes)):
            support, belief, floors[index, seen] = states[seen, : sizes[seen]], chances[seen, : sizes[seen]], 0.0
            if not len(support):
                continue
            for entry, state in enumerate(support):
                inverse[state], place[state], used[state] = 1 / belief[entry], entry, 0.0
            chosen, weights = _mixture(points, dips, by_dip, inverse, place, len(support), room, names)
            for slot, point in enumerate(chosen):
                for entry in range(points[0][point], points[0][point + 1] if point >= 0 else 0):
                    used[points[1][entry]] += weights[slot] * points[2][entry]
            overshoot, value, floor = 1.0, 0.0, 0.0
            for state in support:
                overshoot, inverse[state] = max(overshoot, used[state] * inverse[state]), np.inf
            ceiling = _best(informed, support, belief, worth)[1]
            for is_kept in (False, True):
                for slot in range(len(chosen) + len(support)):
                    if slot < len(chosen):
                        point, weight = chosen[slot], weights[slot] / overshoot
                    else:
                        state = support[slot - len(chosen)]
                        point, weight = state + 1, belief[slot - len(chosen)] - used[state] / overshoot
                    if point >= 0 and weight > 0 and is_kept:
                        row[point] += weight
                    elif point >= 0 and weight > 0:
                        value, floor = value + weight * upper[point], floor + weight * lower[point]
                if ceiling < value - WORTH_ENDING * (value - floor) - 1e-12 * abs(value):
                    payoffs[index], floor = payoffs[index] + model[8] * ceiling, ceiling
                    break
            floors[index, seen] = floor
        if filled + len(row) > len(data):
            columns, data = np.concatenate((columns, columns)), np.concatenate((data, data))
        row[0], before = max(1 - row.sum(), 0.0), filled
        for point in range(len(row)):
            if row[point]:
                columns[filled], data[filled], row[point] = point, row[point], 0.0
                filled += 1
        lengths[index] = filled - before
    return columns[:filled], data[:filled]
