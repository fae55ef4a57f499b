"""Choosing the levels, the time step and the inputs for a grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bridge.continuous.bounds import Box
from bridge.continuous.calling import describe_point
from bridge.continuous.grid.goals import Goal, goal_points
from bridge.continuous.grid.grid import Grid
from bridge.continuous.grid.inputs import Lattice
from bridge.continuous.grid.level import MOST_CACHED, Level, stencil_of
from bridge.continuous.grid.ranges import first_range
from bridge.continuous.grid.rest import Rest, find_rests
from bridge.continuous.grid.schemes import SemiLagrangian, Upwind
from bridge.continuous.model import Model
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Flags, Floats, Indices, as_indices
from bridge.core.errors import ModelError
from bridge.core.memory import require_memory
from bridge.core.monitor import Monitor
from bridge.linear.reading import read_duration

COARSEST = 24  # points on the longest axis
CELLS, FAST = 3.0, 0.8  # a step carries the fast states, at this quantile of speed, over so many cells
LISTED_CELLS = 0.87
# With a goal and no obstacles, times the root of the points: the value has kinks, which fewer steps blur less.
GOAL_CELLS = 0.9
TURN = 8.0  # over the points: the most that a step may be of the closed loop's time constant
LEAK = 3e-3  # of a table, while a fast state crosses the box
USUAL_INPUTS = 11, 7, 5, 3  # on each axis, by the number of axes
MOST_INPUTS, MOST_PAIRS, CELLS_PER_INPUT = 201, 3_000_000, 3.0
SAMPLES = 2000
BYTES_PER_NODE, BYTES_PER_ENTRY = 400, 56


@dataclass(frozen=True)
class Design:
    """What all levels share. ``speed`` is how many boxes a fast state crosses in a unit of time, or in a step."""

    model: Model
    grid: Grid
    upwind: bool
    box: Box
    speed: float
    given_step: float | None
    given_counts: Indices | None
    rests: Sequence[Rest] = ()
    blurs: bool = False  # whether interpolation is left uncorrected
    goal: Floats | None = None  # some of its points
    growth: float = 0.0  # the rate of the plant's own instability
    listed: Floats | None = None  # the only inputs to try
    rate: float = 0.0  # how fast the closed loop's velocity changes along a path, in the fast parts of the box

    @property
    def must_end(self) -> bool:
        plant = self.model.plant
        return plant.horizon is None and plant.discount == 1 and not plant.discount_rate

    def level(self, grid: Grid, monitor: Monitor) -> Level:
        goal = None if self.goal is None else Goal(self.model, grid, self.goal, self.grid.spacing)
        scheme = (Upwind if self.upwind else SemiLagrangian)(self.model, grid, self.step_on(grid), goal)
        x, u = self.samples()
        if not self.upwind:
            scheme.substeps = self.model.enough_substeps(x, u, scheme.step, 3e-3 * grid.spacing, scheme.tidy)
        return Level(scheme, self._lattice(scheme), self.rests, monitor)

    def step_on(self, grid: Grid) -> float:
        plant, coarseness = self.model.plant, coarseness_of(grid, self.grid)
        if plant.dt:
            return float(plant.dt)
        if self.upwind:
            step = self._upwind_step(grid)
        elif self.given_step is not None:
            step = self.given_step * coarseness
        else:
            points = _typical_points(self.grid)
            step = min(CELLS, max(1, points / 16)) / points / self.speed
            if self.listed is not None and self.rests:  # no input slows down, so a longer step could hop over a rest
                step = coarseness * LISTED_CELLS / points / self.speed
            elif (plant.goal is None or plant.obstacles is not None) and not self.blurs:
                step = max(min(step, TURN / points / (self.rate or 1e-300)), step / 10)
                step = coarseness * min(step, TURN / max(points, 40) / (self.growth or 1e-300))
            else:
                step = max(step, GOAL_CELLS / math.sqrt(points) / self.speed) * math.sqrt(coarseness)
            if plant.goal is not None and plant.noise is not None:  # noise that jumps past a cell overshoots the goal
                step = min(
                    step, 1 / (max(3, self.model.n) * (plant.noise.diagonal() / grid.spacing**2).max() or 1e-300)
                )
            step = min(step, 0.1 * coarseness / (plant.discount_rate or 1e-300))
        return step if plant.horizon is None else plant.horizon / math.ceil(plant.horizon / step - 1e-9)

    def leak_at(self, step: float) -> float:
        return min(max(LEAK * self.speed * (1 if self.model.plant.dt else step), 1e-8), 1e-4)

    def samples(self) -> tuple[Floats, Floats]:
        """Nodes and inputs spread over the problem."""
        random, (lower, upper), listed = np.random.default_rng(0), self.box, self.listed
        u = random.uniform(lower, upper, (SAMPLES, len(lower))) if listed is None else random.choice(listed, SAMPLES)
        return self.grid.columns(random.integers(self.grid.size, size=SAMPLES)), u.T.copy()

    def with_speed_of(self, x: Floats, u: Floats) -> "Design":
        motion = self.model.motion(x, u)
        motion = self.grid.wrapped(motion, x) - x if self.model.plant.dt else motion
        speeds = (abs(motion) / (self.grid.upper - self.grid.lower)[:, None]).max(axis=0)
        if not np.isfinite(speeds).any():
            raise ModelError(
                f"dynamics is infinite at {describe_point(x[:, 0], u[:, 0])} and at every other point tried."
            )
        speed = float(np.quantile(speeds[np.isfinite(speeds)], FAST))
        if (noise := self.model.plant.noise) is not None:
            speed = max(speed, float((noise.diagonal() / (self.grid.upper - self.grid.lower) ** 2).max()) * 10)
        return replace(self, speed=speed) if speed > 0 else self

    def fitted_to(self, grid: Grid, inputs: Floats, usable: Flags) -> "Design":
        """With the speed and the rate of a policy, which has an input for each node of a coarse grid."""
        x = grid.nodes.T
        design = self.with_speed_of(x[:, usable], inputs[:, usable])
        if self.model.plant.dt:
            return design
        velocity = np.where(usable, self.model.motion(x, inputs) / grid.spacing[:, None], np.nan)
        slopes = np.array(
            [np.gradient(part.reshape(grid.shape), axis=axis) for part in velocity for axis in range(len(x))]
        )
        jacobians = slopes.reshape(len(x), len(x), -1).transpose(2, 0, 1)
        if not len(jacobians := jacobians[np.isfinite(jacobians).all(axis=(1, 2))]):
            return design
        rates = abs(np.linalg.eigvals(jacobians[:: len(jacobians) // SAMPLES + 1])).max(axis=1)
        return replace(design, rate=float(np.quantile(rates, FAST)))

    def require_room(self, kept_steps: int = 0) -> None:
        scheme = (Upwind if self.upwind else SemiLagrangian)(self.model, self.grid, 1.0)
        size, n = self.grid.size, self.model.n
        inputs = math.prod(self.given_counts.tolist()) if self.given_counts is not None else 11
        needed = size * (BYTES_PER_NODE + BYTES_PER_ENTRY * stencil_of(scheme)[1] + 24 * kept_steps)
        needed += 8 * (min(size * inputs * (n + 1), MOST_CACHED) + inputs * 64 * (n + self.model.m))
        steps = f" and {kept_steps:,} steps" if kept_steps else ""
        require_memory(needed, f"A grid of {size:,} nodes with {inputs:,} inputs{steps}", "Use fewer points.")

    def _lattice(self, scheme: SemiLagrangian) -> Lattice:
        """By default, neighbouring inputs lead to within a few cells of each other, if that is affordable."""
        m, listed = self.model.m, self.listed
        if listed is not None or self.given_counts is not None:
            return Lattice(self.box, np.ones(m, int) if self.given_counts is None else self.given_counts, listed)
        (x, u), usual, counts = self.samples(), USUAL_INPUTS[min(m, len(USUAL_INPUTS)) - 1], []
        for axis in range(m):
            levels = np.linspace(self.box.lower[axis], self.box.upper[axis], 12)
            ends = np.array([self.model.motion(x, np.where(np.arange(m)[:, None] == axis, each, u)) for each in levels])
            cells = np.nanmedian((abs(np.diff(ends, axis=0)) / scheme.grid.spacing[:, None]).max(axis=1).sum(axis=0))
            counts.append(cells * (1 if self.model.plant.dt else scheme.step) / CELLS_PER_INPUT)
        most = max(usual, min(MOST_INPUTS, (MOST_PAIRS / scheme.grid.size) ** (1 / m)))
        return Lattice(self.box, np.clip(np.nan_to_num(counts), usual, most).astype(int) | 1)

    def _upwind_step(self, grid: Grid) -> float:
        lattice, fastest = Lattice(self.box, np.full(self.model.m, 5), self.listed), 0.0
        for nodes in np.array_split(np.arange(grid.size), grid.size // 20_000 + 1):
            x, u = grid.columns(nodes).repeat(len(lattice), axis=1), np.tile(lattice.points, len(nodes))
            fastest = max(fastest, float((abs(self.model.motion(x, u)) / grid.spacing[:, None]).sum(axis=0).max()))
        longest = 0.9 / ((fastest + Upwind.jump_rates(self.model, grid)[:, -1].sum()) or 1.0)
        return min(longest, (self.given_step or np.inf) * coarseness_of(grid, self.grid))


def first_design(plant: ControlProblem, grid: Any, upwind: bool, step: Any, inputs: Any, riccati: bool) -> Design:
    """A design from the user's options, before any policy is known."""
    if not isinstance(grid, Grid):
        raise ModelError(f"A plant is solved on a grid: pass grid=bridge.Grid(lower, upper, points), not {grid!r}.")
    model = Model(plant, (grid.lower + grid.upper) / 2, grid.wrapped)
    if plant.dt and (upwind or (step is not None and step != plant.dt)):
        raise ModelError(
            f"{'The upwind scheme' if upwind else 'step='} is for continuous time, but the plant has dt={plant.dt}."
        )
    counts = None if inputs is None else as_indices(inputs, "inputs")
    if counts is not None and plant.input_set is None and (counts.shape not in ((), (model.m,)) or counts.min() < 2):
        raise ModelError(
            f"inputs must be a count of at least 2, or one for each of the {model.m} inputs, but is {inputs!r}. To "
            f"list the inputs themselves, give ControlProblem input_set=."
        )
    counts = None if counts is None or plant.input_set is not None else np.broadcast_to(counts, model.m)
    design = Design(
        model, grid, upwind, model.inputs, 1.0, None if step is None else read_duration(step, "step"), counts
    )
    design.require_room()
    design = replace(design, box=(box := first_range(model, grid)), listed=plant.input_set)
    x, u = design.samples()
    design = replace(design.with_speed_of(x, u), goal=None if plant.goal is None else goal_points(model, grid))
    if not plant.dt:
        design = replace(design, growth=_growth(model, grid, x, u))
    if design.must_end and plant.goal is None:
        lattice = Lattice(box, np.full(model.m, 5), plant.input_set)
        design = replace(design, rests=find_rests(model, levels_of(grid)[0], lattice, riccati))
    return design


def _growth(model: Model, grid: Grid, x: Floats, u: Floats) -> float:
    """Differences are taken towards the middle of the box, where the dynamics are surely defined."""
    inward = np.where(x > (grid.lower + grid.upper)[:, None] / 2, -1, 1) * grid.spacing[:, None]
    velocity, axes = model.motion(x, u), np.eye(len(x))[:, :, None]
    slopes = [(model.motion(x + axis * inward, u) - velocity) / step for axis, step in zip(axes, inward, strict=True)]
    rates = np.linalg.eigvals(np.nan_to_num(slopes, posinf=0, neginf=0).T).real.max(axis=1)
    return max(0.0, float(np.quantile(rates, FAST)))


def levels_of(grid: Grid) -> list[Grid]:
    """Coarse to fine. There are three if the grid allows it, so that the order of convergence can be seen."""
    grids = [grid]
    while max(grids[0].shape) > (COARSEST if len(grids) >= 3 else 4):
        grids.insert(0, grids[0].coarser())
    return grids


def coarseness_of(grid: Grid, finer: Grid) -> float:
    return float((grid.spacing / finer.spacing).max())


def _typical_points(grid: Grid) -> float:
    return math.exp(np.log((grid.upper - grid.lower) / grid.spacing).mean())
