"""Solving a plant on a grid, coarse to fine."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bridge.continuous.bounds import Box
from bridge.continuous.grid.accuracy import SPOILED, error_at_goal, estimate_error
from bridge.continuous.grid.design import Design, coarseness_of, first_design, levels_of
from bridge.continuous.grid.field import Field, chance_field
from bridge.continuous.grid.grid import Grid
from bridge.continuous.grid.horizon import Slice, solve_slices
from bridge.continuous.grid.level import Level
from bridge.continuous.grid.ranges import adds_nothing, fills_its_box, refitted
from bridge.continuous.grid.rest import find_discounted_rests
from bridge.continuous.grid.results import GridSolution
from bridge.continuous.grid.stationary import (
    RoundOperator,
    TableSolver,
    find_exits,
    find_risk,
    require_ending,
    solve_rounds,
)
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Floats, on_host
from bridge.core.errors import ModelError, NoSolutionError
from bridge.core.monitor import Monitor
from bridge.finite import discounted
from bridge.finite.devices import sweepers_on
from bridge.finite.refinement import estimate, solve_to_tolerance
from bridge.finite.table import Table

MOST_FITS, MOST_GROPINGS = 25, 4
PRESSING = 0.1  # of the nodes
ENDLESS_INPUT = "The best input keeps growing with its range. Give the plant input_bounds, or a cost on the input."
RELATIVE_TOLERANCE = 1e-8


class Answer(NamedTuple):
    """Of one level. ``change`` is what its last round still moved."""

    grid: Grid
    field: Field
    slices: list[Slice]
    inputs: Floats
    change: Floats
    bound: float
    step: float
    counts: Any


def solve_on_grid(
    method: Callable[..., Any] | None,
    plant: ControlProblem,
    monitor: Monitor,
    grid: Any = None,
    inputs: Any = None,
    step: float | None = None,
    riccati: bool = True,
    device: str = "cpu",
    *,
    upwind: bool = False,
) -> GridSolution:
    """``method`` solves the tables."""
    with np.errstate(all="ignore"), table_solver(method, device, monitor) as solve:
        design = first_design(plant, grid, upwind, step, inputs, riccati)
        grids = levels_of(grid)
        if not upwind and fills_its_box(design.model, grid):  # which lets a long step switch on the way
            design = replace(design, listed=None)
        if riccati and not design.must_end:
            design = replace(design, rests=find_discounted_rests(design.model, grid, grids[0], design.box))
        answers: list[Answer] = []
        design = fitted(design, grids[0], solve, monitor)
        if plant.horizon is not None:
            design.require_room(round(plant.horizon / (1 if plant.dt else design.step_on(grid))))
        for each in grids:
            coarser = answers[-1] if answers else None
            for _ in range(MOST_FITS // 4):  # a shorter step can use inputs that a longer one had no need of
                answer = _solve_level(design, level := design.level(each, monitor), coarser, solve, each is grid)
                if (wider := _widened(design, level, answer)) is None:
                    break
                design = wider
            else:
                raise ModelError(ENDLESS_INPUT)
            answers = [*answers[-2:], answer] if answer.field.alive.any() else []
        if not answers:
            raise NoSolutionError(_why_nowhere(plant))
        fields = [answer.field for answer in answers]
        ratios = [coarseness_of(coarse.grid, fine.grid) for coarse, fine in pairwise(answers)]
        errors, order = estimate_error(fields, ratios, answer.slices[0].exits, 4 if plant.dt else 1 if upwind else 2)
        if design.goal is not None and not plant.dt and (upwind or design.model.is_noisy):
            errors += error_at_goal(design.model, answer.field, design.goal)
    errors += answer.change + answer.bound
    common = (
        design.model,
        grid,
        answer.slices,
        design.model.admitted(answer.inputs),
        design.box,
        answer.counts,
        design.rests,
        answer.step,
    )
    return monitor.accept(
        GridSolution(*common, errors, order, answer.bound, monitor.method, monitor.history), answer.bound
    )


@contextmanager
def table_solver(method: Callable[..., Any] | None, device: str, monitor: Monitor) -> Iterator[TableSolver]:
    chosen = method or (discounted.by_policy_iteration if device == "cpu" else discounted.by_modified_policy_iteration)

    def solve(table: Table, discount: float, start: Floats, tol: float) -> tuple[Floats, float, Any]:
        backup = solve_to_tolerance(sweeper_type(table, discount), chosen, -start, monitor.aside(tol=tol))
        return -estimate(backup), backup.error, on_host(backup.sweep.policy)

    with sweepers_on(device) as sweeper_type:
        yield solve


def fitted(design: Design, grid: Grid, solve: TableSolver, monitor: Monitor) -> Design:
    """Fit the time step, and the range of any input that has no bound, to the policy on the coarsest grid."""
    is_open = not np.isfinite(design.model.inputs).all()
    if not is_open and (design.model.plant.dt or design.given_step or design.upwind):
        return design
    for attempt in range(MOST_FITS):
        level = design.level(grid, monitor.aside())
        answer = _solve_level(design, level, None, solve, False)
        moving = np.isnan(level.fixed)
        usable = moving & answer.field.alive
        if is_open and usable.sum() < moving.sum() / 2 and attempt < MOST_GROPINGS:  # wider inputs may save more nodes
            design = replace(design, box=refitted(design.model, design.box, np.transpose(design.box).repeat(9, axis=1)))
            design = design.with_speed_of(*design.samples())
            continue
        if not usable.any():
            return design
        last, design = design, design.fitted_to(grid, answer.inputs, usable)
        box = refitted(design.model, design.box, answer.inputs[:, usable]) if is_open else design.box
        design = design if adds_nothing(design.model, grid, design.box, box) else replace(design, box=box)
        if np.array_equal(design.box, last.box) and (
            attempt > 1 or 0.6 < design.step_on(grid) / last.step_on(grid) < 1.6
        ):
            return design
    raise ModelError(ENDLESS_INPUT)


def _widened(design: Design, level: Level, answer: Answer) -> Design | None:
    """If the policy presses on a side of the inputs' range that is not the plant's own."""
    if np.isfinite(design.model.inputs).all():
        return None
    usable = answer.field.alive & (answer.slices[0].exits <= SPOILED) & np.isnan(level.fixed)
    if not usable.any():
        return None
    sides = zip(design.box, design.model.inputs, strict=True)
    pressed = [
        ((answer.inputs[:, usable] == side[:, None]).mean(axis=1) > PRESSING) & (side != own) for side, own in sides
    ]
    width = design.box.upper - design.box.lower
    box = Box(design.box.lower - width * pressed[0], design.box.upper + width * pressed[1])
    if not np.any(pressed) or adds_nothing(design.model, answer.grid, design.box, box):
        return None
    return replace(design, box=box).fitted_to(answer.grid, answer.inputs, usable)


def _solve_level(design: Design, level: Level, coarser: Answer | None, solve: TableSolver, is_last: bool) -> Answer:
    plant, grid, scheme = design.model.plant, level.grid, level.scheme
    if plant.horizon is not None:
        slices, inputs, bound = solve_slices(level, round(plant.horizon / (1 if plant.dt else scheme.step)), is_last)
        field = Field(grid, slices[0].value, slices[0].risk)
        return Answer(grid, field, slices, inputs, np.zeros(grid.size), bound, scheme.step, level.lattice.counts)
    leak, start, risk = design.leak_at(scheme.step), np.zeros(grid.size), np.zeros(grid.size)
    if coarser is not None:
        start = coarser.field.on(grid)
        risk = chance_field(coarser.grid, coarser.field.risk).on(grid) if coarser.field.risk.any() else risk
    operator = RoundOperator(level, solve, leak, start, coarser is not None, design.must_end)
    last = solve_rounds(operator, find_risk(level, solve, leak, design.must_end, risk))
    field, exits, bound = last.image, np.zeros(grid.size), np.inf
    if is_last and field.alive.any():
        tolerance = level.monitor.settings.tol or RELATIVE_TOLERANCE * float(abs(field.value).max()) or 1e-300
        value, bound, _ = solve(last.table, operator.discount, np.append(field.value, 0), tolerance)
        field = Field(grid, value[:-1], field.risk)
        if design.must_end and plant.goal is not None and operator.cheapest < 0:
            require_ending(level, field, last.inputs, solve, operator.discount)
        exits = find_exits(level, field, last.inputs, solve, leak)
    now = Slice(np.where(field.alive, field.value, np.inf), field.risk, exits)
    return Answer(
        grid,
        field,
        [now],
        last.inputs,
        last.change + operator.rent / min(1, design.speed * (1 if plant.dt else scheme.step)),
        bound,
        scheme.step,
        level.lattice.counts,
    )


def _why_nowhere(plant: ControlProblem) -> str:
    if plant.goal is not None and plant.horizon is None:
        return (
            "No node of the grid can reach the goal within the bounds. If the goal is smaller than a cell, enlarge it."
        )
    return "No node of the grid has a policy that keeps within the bounds. Relax them, or reduce the noise."
