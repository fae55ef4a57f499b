"""From a mixture of flows to a policy that randomises in at most one state for each constraint.

Policies must not be averaged, but their flows may. The flows that use only the mixture's pairs form a polytope, and a
vertex of it that is no worse randomises no more than that.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from bridge.constrained.flows import Flow, Space
from bridge.constrained.generation import Column, Mixture, generate_columns
from bridge.core.arrays import Flags, Floats, Indices

NEGLIGIBLE = 1e-13  # of the whole flow
MOST_DIRECTIONS = 40  # each of which costs a solve
CLOSE = 2e-12  # of a constraint's scale


class Goalposts(NamedTuple):
    """``matrix`` turns a space's totals into the objective and the constraints."""

    matrix: Floats
    limits: Floats
    scales: Floats


def mixed_flow(space: Space, mixture: Mixture) -> Flow:
    flows = (space.flow(space.chances_of(column.policy)) for column in mixture.columns)
    total = np.zeros((2, space.offsets[-1]))
    for weight, flow in zip(mixture.weights, flows, strict=True):
        for row, part in zip(total, flow, strict=True):
            row += 0 if part is None else weight * part
    return Flow(*total)


def policy_of(space: Space, flow: Flow, elsewhere: Indices, floor: float = NEGLIGIBLE) -> Floats:
    """The chances that give a flow. A state with next to none takes its pair in ``elsewhere``."""
    mass = np.where(flow.occupancy > floor * flow.occupancy.sum(), flow.occupancy, 0)
    if flow.transient is not None and flow.transient.any():
        mass = np.where((space.per_state(mass) > 0)[space.owner], mass, flow.transient * (flow.transient > floor))
    mass[elsewhere[space.per_state(mass) == 0]] = 1
    return mass / space.per_state(mass)[space.owner]


def fewest_choices(space: Space, chances: Floats, posts: Goalposts, mixture: Mixture | None) -> Floats:
    """Where many states tie, a random objective picks a corner first, since that takes few solves."""
    if mixture is not None and _count_extra(space, chances) > MOST_DIRECTIONS:
        chances = _by_random_objective(space, chances, posts, mixture)
    for _ in range(3):  # the later passes remove the error of the first one's differences
        flow = space.flow(chances)
        room = (posts.limits - (posts.matrix @ space.totals(flow))[1:]) / posts.scales[1:]
        extra = _count_extra(space, chances)
        if not extra or (
            extra <= np.count_nonzero(posts.matrix[1:][room < 1e-9].any(axis=0))
            and room.min() > -CLOSE
            and not ((room > CLOSE) & (room < 1e-6)).any()
        ):
            break
        chances = _to_vertex(space, chances, flow, room, posts)
    return chances


def _count_extra(space: Space, chances: Floats) -> int:
    return int(np.count_nonzero(chances)) - (len(space.first_pair) - 1)


def _to_vertex(space: Space, chances: Floats, flow: Flow, room: Floats, posts: Goalposts) -> Floats:
    """Move along the objective within the face, until as many flows or slacks are zero as there are directions."""
    pairs = np.flatnonzero((chances > 0) & (chances < 1))
    owner = space.owner[pairs]
    is_settled = space.per_state(flow.occupancy)[owner] > 0

    def look(each: Flow) -> Floats:
        mass = (
            each.occupancy[pairs]
            if each.transient is None
            else np.where(is_settled, each.occupancy[pairs], each.transient[pairs])
        )
        totals = posts.matrix @ space.totals(each) / posts.scales
        return np.concatenate([totals[:1], -totals[1:], mass])

    here, moves = look(flow), []
    for pair in pairs[np.append(False, owner[1:] == owner[:-1])]:
        own, other = slice(*space.first_pair[space.owner[pair] : space.owner[pair] + 2]), chances.copy()
        # Half way keeps every state that is visited now in the chain.
        other[own] *= 0.5 if chances[pair] < 0.5 else 1
        other[pair] = other[pair] + 0.5 if chances[pair] < 0.5 else 0.25 * chances[pair]
        other[own] /= other[own].sum()
        moves.append(look(space.flow(other)) - here)
    gain, effects, count = np.array(moves)[:, 0], np.array(moves).T[1:], len(room)
    levels = np.concatenate([room, here[1 + count :]])
    held: Flags = np.append(room < CLOSE, np.zeros(len(pairs), bool))
    lengths = np.linalg.norm(effects, axis=1)
    held &= lengths > 10 * CLOSE
    if held.any():
        levels = levels + effects @ np.linalg.lstsq(effects[held], -levels[held], rcond=1e-9)[0]
    normal = effects / np.where(lengths > 0, lengths, 1)[:, None]
    while (free := linalg.null_space(normal[held], rcond=1e-9) if held.any() else np.eye(len(gain))).size:
        direction = free @ (free.T @ gain)
        direction = direction if np.linalg.norm(direction) > CLOSE / 100 else free[:, 0]
        rates = effects @ direction
        matters = ~held & (abs(normal @ direction) > 1e-9 * np.linalg.norm(direction))
        matters[:count] &= lengths[:count] > 10 * CLOSE
        rates = rates if (matters & (rates < 0)).any() else -rates
        if not len(falling := np.flatnonzero(matters & (rates < 0))):
            break
        ratios = levels[falling].clip(0) / -rates[falling]
        levels, held[falling[ratios.argmin()]] = levels + ratios.min() * rates, True
    mass = np.where(held[count:], 0, levels[count:].clip(0))
    _, first, group = np.unique(owner, return_index=True, return_inverse=True)
    mass[mass < 1e-13 * np.bincount(group, mass)[group]] = 0
    mass[first[np.bincount(group, mass) == 0]] = 1
    result = chances.copy()
    result[pairs] = mass / np.bincount(group, mass)[group]
    return result


def _by_random_objective(space: Space, chances: Floats, posts: Goalposts, mixture: Mixture) -> Floats:
    """Over the mixture's pairs, and with its objective as one more constraint."""
    random, barred = np.random.default_rng(0).random(len(chances)) - 1, chances == 0
    floor = np.vstack([posts.matrix[1:], -posts.matrix[:1]])

    def column_of(pairs: Indices) -> Column:
        column, own = space.column(pairs), float(random[pairs] @ space.visits_of(pairs))
        return Column(
            column.policy, np.append(own, floor @ column.totals), np.append(abs(own), abs(floor) @ column.sizes)
        )

    def pricer(weights: Floats, tolerance: float) -> tuple[Column, float]:
        reward = weights[0] * random + weights[1:] @ floor @ space.payoffs
        pairs, bound = space.best(np.where(barred, -1e12 * abs(reward[~barred]).max(), reward), tolerance)
        return column_of(pairs), bound

    def is_enough(found: Mixture) -> bool:
        return (
            len(np.unique([column.policy for column in found.columns])) - len(found.columns[0].policy)
            <= MOST_DIRECTIONS // 2
        )

    fallback = np.flatnonzero(chances)[np.flatnonzero(chances).searchsorted(space.first_pair[:-1])]
    known = [column_of(np.where(barred[column.policy], fallback, column.policy)) for column in mixture.columns]
    limits = np.append(posts.limits + CLOSE * posts.scales[1:], CLOSE * posts.scales[0] - mixture.totals[0])
    found = generate_columns(pricer, limits, 1e-10, space.monitor.aside(), known, is_enough)
    return policy_of(space, mixed_flow(space, found), found.columns[0].policy)
