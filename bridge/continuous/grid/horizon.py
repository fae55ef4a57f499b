"""One level with a horizon: the core's backward recursion on fields."""

from typing import NamedTuple

import numpy as np

from bridge.continuous.grid.accuracy import exit_weighting
from bridge.continuous.grid.field import MOST_RISK, NO_ORIGINS, Field, chance_field
from bridge.continuous.grid.level import Level
from bridge.continuous.grid.stationary import FINEST, risks
from bridge.core.arrays import ROUNDOFF, Floats
from bridge.core.iteration import backward_recursion


class Slice(NamedTuple):
    """One time's value, infinite where there is none, and the chance of failing and weight of leaving the box."""

    value: Floats
    risk: Floats
    exits: Floats


class Backup(NamedTuple):
    image: Slice
    inputs: Floats
    error: float
    settled: bool = False


class SliceOperator:
    """Its error is the rounding of the backups, with what the accurate interpolant adds taken as part of the cost."""

    def __init__(self, level: Level) -> None:
        self.level, self.error = level, 0.0

    def backup(self, later: Slice) -> Backup:
        level, grid, scheme = self.level, self.level.grid, self.level.scheme
        field, leaving = Field(grid, later.value, later.risk, scheme.curved), chance_field(grid, later.exits)
        failing = chance_field(grid, later.risk)
        now, inputs = Slice(*np.zeros((3, grid.size))), np.empty((level.model.m, grid.size))
        enough = 100 * FINEST * float(abs(field.value).mean()) or np.inf
        for chunk in level.chunks():
            _, inputs[:, chunk.nodes], now.value[chunk.nodes] = level.improve(chunk, field, enough)
            if later.risk.any() or chunk.moves.cost.max() == np.inf:
                now.risk[chunk.nodes] = risks(level, chunk, failing, 1.0, 0.0).min(axis=1)
        now.risk[now.value == np.inf] = 1
        weight, slower = exit_weighting(level.model.plant, scheme.discount)
        choices = level.policy_choices(inputs, now.value < np.inf)
        table = level.tabulate(
            leaving, choices, 1, lambda _, __, expected, exits: weight * exits + slower * expected, True
        )
        now.exits[:] = -table.reward[:-1]
        size = max(float(abs(field.value).max()), float(abs(now.value).max(where=now.value < np.inf, initial=0)))
        self.error = (
            scheme.discount * self.error + (4 * (len(scheme.outcomes) + 2**level.model.n) + 32) * ROUNDOFF * size
        )
        return Backup(now, inputs, self.error)


def solve_slices(level: Level, steps: int, keep: bool) -> tuple[list[Slice], Floats, float]:
    """The slices from the first time on, or if not ``keep`` the first alone; its inputs; and the bound."""
    x = level.grid.nodes.T
    last = level.model.terminal(x)
    slices = [Slice(last, 1.0 * (level.model.in_obstacle(x) | (last == np.inf)), np.zeros(len(last)))]
    operator, inputs = SliceOperator(level), np.zeros((level.model.m, len(last)))
    for _, backup in backward_recursion(lambda _: operator, _diffused(level, slices[0], -0.5), steps, level.monitor):
        slices, inputs = [_diffused(level, backup.image, 0.5), *slices[: len(slices) * keep]], backup.inputs
    return slices, inputs, operator.error


def _diffused(level: Level, now: Slice, share: float) -> Slice:
    """With a share of one step's noise. Moving half of it from the last time to the first is Strang's splitting."""
    scheme, grid = level.scheme, level.grid
    if level.model.plant.dt or not level.model.is_noisy or not scheme.curved:
        return now
    nodes, nothing = np.indices(grid.shape, float).reshape(-1, grid.size), np.zeros((grid.size, 1))
    noisy = Field(grid, now.value, now.risk).back_up(nodes, NO_ORIGINS, nothing, scheme.outcomes, 1.0, MOST_RISK)[:, 0]
    return now._replace(value=now.value + share * np.where(np.isfinite(noisy - now.value), noisy - now.value, 0))
