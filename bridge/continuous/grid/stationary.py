"""One level with no horizon: rounds of building a table about the last value, and solving it.

A table's stencils are monotone, so the finite solvers and their bounds apply. What the accurate interpolant adds to
them is frozen into its costs, and so is a slight leak towards the last value, which keeps a table with no discount
well posed. At a fixed point both vanish from the equation.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bridge.continuous.calling import describe_point
from bridge.continuous.grid.accuracy import exit_weighting
from bridge.continuous.grid.field import Field, chance_field
from bridge.continuous.grid.kernels import DOOMED
from bridge.continuous.grid.level import Choice, Chunk, Level, side_by_side
from bridge.continuous.grid.schemes import Moves
from bridge.core.arrays import Flags, Floats, Indices
from bridge.core.errors import NoSolutionError
from bridge.core.iteration import value_iteration
from bridge.finite.graph import Graph
from bridge.finite.table import Table

# From a table, its discount, a start and a tolerance: the costs-to-go, their bound, and each state's pair.
TableSolver = Callable[[Table, float, Floats, float], tuple[Floats, float, Indices]]

LEAST_ROUNDS, MOST_ROUNDS = 2, 12
SETTLED = 0.1  # a round's change, as a share of the change from the coarser level
FINEST = 1e-7  # of the value's scale: no change below this matters
KEPT_COST = 0.25
MOST_LEAK = 0.3
RISK_TOLERANCE = 2e-3


class Round(NamedTuple):
    image: Field
    inputs: Floats  # (m, nodes)
    table: Table
    change: Floats  # of each node's value
    error: float
    settled: bool


class RoundOperator:
    """``leak`` is the least chance with which a step of a table ends.

    Where waiting is nearly free, it would put off a goal for ever. Each step then pays a slight ``rent``.
    """

    def __init__(
        self, level: Level, solve: TableSolver, leak: float, start: Floats, is_warm: bool, must_end: bool
    ) -> None:
        self.level, self.solve, self.start, self.is_warm = level, solve, start, is_warm
        self.cheapest, ending, self._dearest = np.inf, np.inf, 0.0
        for _, _, (targets, cost, _) in level.chunks():
            ends = np.isnan(targets[0])
            self.cheapest = min(self.cheapest, cost.ravel().min(where=~ends, initial=np.inf))
            ending = min(ending, cost.ravel().min(where=ends, initial=0))
            self._dearest = max(self._dearest, abs(cost).max(where=cost < np.inf, initial=0))
        self.cheapest = self.cheapest if self.cheapest < np.inf else self._dearest
        self.may_dawdle = must_end and level.model.plant.goal is not None and self.cheapest < 1e-3 * self._dearest
        self.discount = min(level.scheme.discount, 1 - leak / (20 if self.may_dawdle else 1))
        self.rounds, self.gap, self.last, self.rent = 0, 0.0, np.inf, 0.0
        self.least_value = ending + min(0, self.cheapest) / (1 - self.discount)
        # Near a kink, frozen corrections can make a cycle pay. Costs are then kept near the cheapest real one.
        self.is_guarded = level.model.plant.goal is not None

    def backup(self, field: Field) -> Round:
        level, grid = self.level, self.level.grid
        inputs, stuck = np.empty((level.model.m, grid.size)), np.zeros(grid.size, bool)
        shared = np.ones(len(level.lattice), bool) if level.is_whole else _few(level)
        while True:
            floor = self.cheapest - (1 - KEPT_COST) * abs(self.cheapest) if self.is_guarded else -np.inf
            choices = self._choices(field, shared, inputs, stuck)
            table = level.table(field, choices, shared.sum() + 1, self.discount, floor)
            if (stuck & field.alive).any():
                field = Field(grid, field.value, np.where(stuck, 1.0, field.risk), level.scheme.curved)
                continue
            if self.may_dawdle:
                largest = min(float(abs(field.value).max()) or self._dearest, self._dearest * max(grid.shape))
                self.rent = 2 * (1 - self.discount) * largest
                table.reward[table.rows.columns[table.rows.indptr[:-1]] < grid.size] -= self.rent
            scale = float(abs(field.value).mean()) or float(abs(table.reward).mean()) or 1.0
            tolerance = max(FINEST * scale, SETTLED / 10 * min(self.gap or 1e-3 * scale, self.last))
            value, _, pairs = self.solve(table, self.discount, np.append(field.value, 0), tolerance)
            if not self.is_guarded and value.min() < self.least_value - 1e-3 * scale - tolerance:
                self.is_guarded = True
            elif self._overshoots(float(abs(value[:-1] - field.value).mean()), scale):
                self.discount = 1 - 10 * (1 - self.discount)
            else:
                break
        self._read_inputs(field, table, pairs, shared, inputs)
        image = Field(grid, value[:-1], field.risk, level.scheme.curved)
        change, self.rounds = abs(image.value - field.value), self.rounds + 1
        self.last, self.gap = float(change.mean()), float(abs(image.value - self.start * field.alive).mean())
        is_calm = self.last <= max(SETTLED * self.gap if self.is_warm else 1e-3 * scale, 2 * FINEST * scale)
        settled = (is_calm and self.rounds >= LEAST_ROUNDS) or self.rounds >= MOST_ROUNDS
        return Round(image, inputs, table, change, self.last, settled)

    def _overshoots(self, change: float, scale: float) -> bool:
        """A policy that hops around a rest, in discrete time, adds up its frozen corrections until the leak ends it."""
        grows = change > max(min(self.last, scale / 5 if self.is_warm else np.inf), 1e-3 * scale)
        return grows and bool(self.level.rests and self.level.model.plant.dt) and 1 - self.discount < MOST_LEAK / 10

    def _choices(self, field: Field, shared: Flags, inputs: Floats, stuck: Flags) -> Iterator[Choice]:
        """The best input first, and then those that all nodes share."""
        level, self._kept = self.level, []
        steps = max(level.grid.shape)
        enough = max(FINEST * float(abs(field.value).mean()), SETTLED * (self.gap or np.inf) / steps)
        for chunk in level.chunks():
            q, best, least = level.improve(chunk, field, enough)
            fixed, inputs[:, chunk.nodes], stuck[chunk.nodes] = level.fixed[chunk.nodes], best, least == np.inf
            dead = stuck[chunk.nodes] | ~field.alive[chunk.nodes]
            own = level.moves(chunk.x, best[:, :, None], np.where(dead, 0, fixed))
            q = np.column_stack([np.where(dead, 0, least), q[:, shared]])
            kept = (q < np.inf) & (np.isnan(fixed) & ~dead)[:, None]
            kept[:, 1:] &= q[:, 1:] != q[:, :1]
            kept[:, 0] = True
            self._kept.append(kept)
            yield Choice(side_by_side(own, _some(chunk.moves, shared)), kept, q)

    def _read_inputs(self, field: Field, table: Table, pairs: Indices, shared: Flags, inputs: Floats) -> None:
        column = np.flatnonzero(np.concatenate(self._kept))[pairs[:-1]] % (shared.sum() + 1)
        inputs[:, column > 0] = self.level.lattice.points[:, shared][:, column[column > 0] - 1]


def find_risk(level: Level, solve: TableSolver, leak: float, must_end: bool, start: Floats) -> Floats:
    """Each node's least chance of breaking a constraint or, if the problem ``must_end``, of not ending.

    Interpolation blurs the edge of the feasible set evenly, so a chance of one half marks it without bias. A penalty or
    an infinite value would leak inward instead.
    """
    discount = 1 - (leak / 100 if must_end else min(30 * leak, 1e-2))
    shared = np.ones(len(level.lattice), bool) if level.is_whole else _few(level)

    def choices(field: Field) -> Iterator[Choice]:
        for chunk in map(level.capturing, level.chunks()):
            q = risks(level, chunk, field, discount, (1 - discount) * must_end)
            kept = np.tile(shared, (len(q), 1))
            kept[np.arange(len(q)), q.argmin(axis=1)] = True
            yield Choice(chunk.moves, kept, q)

    if not must_end and all(np.isfinite(chunk.moves.cost).any(axis=1).all() for chunk in level.chunks()):
        return np.zeros(level.grid.size)
    risk = start
    for _ in range(MOST_ROUNDS):
        field = chance_field(level.grid, risk)
        table = level.table(field, choices(field), min(shared.sum() + 1, len(shared)), discount)
        if _always_ends(level, table):
            return np.zeros(level.grid.size)
        last, risk = risk, solve(table, discount, np.append(risk, 0), RISK_TOLERANCE)[0][:-1].clip(0, 1)
        if level.is_whole or ((risk > DOOMED) != (last > DOOMED)).mean() < 1e-4:
            break
    return risk


def risks(level: Level, chunk: Chunk, field: Field, discount: float, rent: float) -> Floats:
    """The Q values of failing. Each step that does not end adds ``rent``."""
    targets, cost, origins = chunk.moves
    price = np.where(cost == np.inf, 1.0, rent * ~np.isnan(targets[0]).reshape(cost.shape))
    return field.back_up(targets, origins, price, level.scheme.outcomes, discount, np.inf)


def find_exits(level: Level, field: Field, inputs: Floats, solve: TableSolver, leak: float) -> Floats:
    """The weight with which the policy leaves the box."""
    weight, slower = exit_weighting(level.model.plant, level.scheme.discount)
    table = level.tabulate(field, level.policy_choices(inputs, field.alive), 1, lambda *given: weight * given[-1], True)
    if not table.reward.any():
        return np.zeros(level.grid.size)
    return solve(table, min(slower, 1 - leak), np.zeros(table.n_states), 10 * RISK_TOLERANCE)[0][:-1].clip(0)


def require_ending(level: Level, field: Field, inputs: Floats, solve: TableSolver, discount: float) -> None:
    """A policy that prefers the table's leak to the goal is on a cycle that pays."""
    choices = level.policy_choices(inputs, field.alive)
    table = level.tabulate(field, choices, 1, lambda q, *_: np.full(len(q), 1 - discount), False)
    if (leaked := solve(table, discount, np.zeros(table.n_states), RISK_TOLERANCE)[0][:-1]).max() > 0.5:
        x = level.grid.columns(np.array([np.where(leaked > 0.5, field.value, np.inf).argmin()]))[:, 0]
        raise NoSolutionError(
            f"The total cost is unbounded: near {describe_point(x)} the plant can gain for ever without reaching the "
            f"goal. Give the problem a discount or a horizon."
        )


def solve_rounds(operator: RoundOperator, risk: Floats) -> Round:
    level = operator.level
    return value_iteration(operator, Field(level.grid, operator.start, risk, level.scheme.curved), level.monitor)


def _always_ends(level: Level, table: Table) -> bool:
    """Whether no move is barred, and the end is within reach of every node."""
    return table.reward.min() > -0.5 and bool(Graph(table).reaching(np.arange(table.n_states) == level.grid.size).all())


def _few(level: Level) -> Flags:
    extremes = level.lattice.extremes
    return extremes if extremes.sum() <= 4 else np.zeros(len(extremes), bool)


def _some(moves: Moves, chosen: Flags) -> Moves:
    targets = moves.targets.reshape(len(moves.targets), *moves.cost.shape)[:, :, chosen]
    return Moves(targets.reshape(len(targets), -1), moves.cost[:, chosen], moves.origins)
