"""Budgets on a plant. Each set of prices is solved on a grid, and its controller is judged on the plant itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.constrained.budgets import Budget, Sides, read_budgets
from bridge.constrained.generation import Column, generate_columns
from bridge.constrained.quadratic import BudgetedController
from bridge.constrained.solvers import naming_budgets
from bridge.continuous.agents import Lottery
from bridge.continuous.batch import run_batch, what_remains
from bridge.continuous.functions import QuadraticCost
from bridge.continuous.grid.results import GridSolution
from bridge.continuous.grid.solver import solve_on_grid
from bridge.continuous.model import Model, count_states
from bridge.continuous.problem import ControlProblem, as_plant
from bridge.core.arrays import Floats, as_count, as_floats, read_only
from bridge.core.errors import ModelError, NoSolutionError
from bridge.core.frozen import Frozen
from bridge.core.monitor import Monitor
from bridge.linear.lq import LQ
from bridge.linear.reading import read_vector

RELATIVE_TOLERANCE = 2e-3
LEAST_WEIGHT = 1e-4  # of the objective, while a feasible controller is sought
NOISY_RUNS, MOST_STEPS, TAIL = 1000, 20_000, 1e-4


class ConstrainedPlant(Frozen):
    """A `ControlProblem` with budgets on expected totals, which are means over the rows of ``start``.

    A budget's cost is ``f(x, u)`` or ``(Q, R)``, counted as the plant's own is. An indicator makes it a risk budget.
    """

    plant: ControlProblem
    budgets: dict[str, Budget]
    sides: Sides
    starts: Floats
    costs: list[Any]

    def __init__(self, plant: ControlProblem | LQ, budgets: Mapping[str, Budget], start: ArrayLike) -> None:
        plant, budgets = as_plant(plant, "ConstrainedPlant"), read_budgets(budgets)
        for name, budget in budgets.items():
            if not (callable(budget.cost) or isinstance(budget.cost, tuple | list)) or budget.terminal is not None:
                raise ModelError(f"The budget {name!r} needs a cost f(x, u) or (Q, R), and takes no terminal cost.")
        costs = [budget.cost if callable(budget.cost) else QuadraticCost(*budget.cost) for budget in budgets.values()]
        n = plant.n_states or (as_floats(start, "start").shape[-1] if np.ndim(start) == 2 else count_states(plant))
        starts = read_only(np.atleast_2d(read_vector(start, "start", n, varying=True)))
        self._set(plant=plant, budgets=budgets, sides=Sides.of(budgets), starts=starts, costs=costs)

    @property
    def criterion(self) -> str:
        return self.plant.criterion

    def __repr__(self) -> str:
        return f"ConstrainedPlant({self.plant!r}, budgets {self.sides.names})"


@dataclass(frozen=True, eq=False, repr=False)
class BudgetedFeedback(BudgetedController):
    """``usage_errors`` are the standard errors of the runs that gave ``usage``."""

    usage_errors: dict[str, float]


@dataclass(frozen=True)
class WeightedCost:
    costs: list[Any]
    weights: list[float]

    def __call__(self, x: Any, u: Any) -> Any:
        return sum(weight * cost(x, u) for weight, cost in zip(self.weights, self.costs, strict=True) if weight)


def solve_budgeted(
    problem: ConstrainedPlant, monitor: Monitor, runs: int | None = None, **options: Any
) -> BudgetedFeedback:
    """Where no single controller is as good as a mixture, the answer draws one of a few at the start."""
    plant, sides = problem.plant, problem.sides
    count = as_count(runs or NOISY_RUNS, "runs", least=2) if plant.noise is not None else 1
    starts = problem.starts.T.repeat(-(-count // len(problem.starts)), axis=1)

    def pricer(weights: Floats, _: float) -> tuple[Column, float]:
        prices = -weights[1:] / (weights[0] or LEAST_WEIGHT * abs(weights).max() / sizes[0] * sizes[1:].max())
        cost = WeightedCost([plant.cost, *problem.costs], (np.append(1, prices) @ sides.matrix).tolist())
        solution = solve_on_grid(None, plant.replace(cost=cost), monitor.aside(), **options)
        totals = _totals(problem, solution, starts)
        means = sides.matrix @ totals.mean(axis=1) * np.append(-1, np.ones(len(prices)))
        sizes[:] = np.where(means, abs(means), 1) if weights[1:].sum() == 0 else sizes
        seen.append(column := Column((solution, totals), means, abs(means)))
        return column, float(weights @ means)

    sizes, seen = np.ones(len(sides.limits) + 1), []  # type: ignore[var-annotated]
    with naming_budgets(sides):
        mixture = generate_columns(pricer, sides.limits, RELATIVE_TOLERANCE, monitor)
    columns, weights, enough = (
        mixture.columns,
        mixture.weights,
        monitor.settings.tol or RELATIVE_TOLERANCE * mixture.scales[0],
    )
    single = max(
        (column for column in seen if (column.totals[1:] <= mixture.limits).all()),
        key=lambda each: each.totals[0],
        default=None,
    )
    if single is not None and single.totals[0] >= mixture.totals[0] - enough:
        columns, weights = [single], np.ones(1)
    totals = np.tensordot(weights, [column.policy[1] for column in columns], 1)
    solutions = [column.policy[0] for column in columns]
    controller = (
        solutions[0].controller if len(columns) == 1 else Lottery([each.controller for each in solutions], weights)
    )
    spread = totals.std(axis=1) / starts.shape[1] ** 0.5 * (count > 1)
    error = abs(mixture.bound + totals[0].mean()) + float(np.mean(solutions[0].error_at(problem.starts))) + spread[0]
    usage, errors = (dict(zip(sides.names, part[1:].tolist(), strict=True)) for part in (totals.mean(axis=1), spread))
    fields = (
        float(totals[0].mean()),
        usage,
        sides.by_name(mixture.prices),
        float(error),
        monitor.method,
        monitor.history,
    )
    return BudgetedFeedback(problem, controller, *fields, errors)


def _totals(problem: ConstrainedPlant, solution: GridSolution, starts: Floats) -> Floats:
    """The objective and each usage, for each run. Runs are made longer until their ends no longer count."""
    plant, controller, model = problem.plant, solution.controller, Model(problem.plant, starts[:, 0])
    step, period = controller.step, 1 if plant.dt else controller.step
    if np.isinf(solution.value_at(problem.starts)).any():
        raise NoSolutionError("From some start no policy keeps the plant's own bounds, or reaches its goal.")
    steps = MOST_STEPS if plant.horizon is not None else 250
    while True:
        runs = run_batch(model, lambda x, index, _: controller.many(x.T, index * period).T, starts, steps, step, 0)
        x, u = (np.concatenate(list(part), axis=1) for part in (runs.states[:-1], runs.inputs))
        with np.errstate(all="ignore"):
            used = (Model(plant.replace(cost=cost), starts[:, 0]).step(x, u, step).cost for cost in problem.costs)
            costs = np.array([runs.costs, *(each.reshape(runs.active.shape) * runs.active for each in used)])
        sizes = abs(costs).mean(axis=2) * runs.weights[:-1]
        unsettled = [row for row, size in enumerate(sizes) if not what_remains(size) <= TAIL * size.sum()]
        if runs.ended.all() or not unsettled or steps >= MOST_STEPS:
            break
        decay = model.discount_over(step)
        steps = min(
            MOST_STEPS,
            max(2 * steps, int(np.log(TAIL) / np.log(decay) * 1.34) if decay < 1 else 0),
        )
    if not np.isfinite(runs.totals).all() or (
        plant.goal is not None and model.discount_over(step) == 1 and not runs.ended.all()
    ):
        raise NoSolutionError("The grid's controller does not bring every run to an end. Use a finer grid.")
    # Where a budget is still being used, the rest is counted at the last rate for as long as the discount leaves.
    rates, decay = costs[1:, -max(1, len(runs.costs) // 8) :].mean(axis=1), model.discount_over(step)
    rest = np.zeros(rates.shape)
    for row in (row - 1 for row in unsettled if row and not runs.ended.all()):
        if decay == 1 and abs(rates[row]).mean() * len(runs.costs) > 100 * TAIL * sizes[row + 1].sum():
            raise NoSolutionError(
                f"The budget {problem.sides.names[row]!r} is still being used after {len(runs.costs):,} steps, so its "
                f"total may be unbounded. Give the plant a discount, a horizon or a goal."
            )
        rest[row] = rates[row] * runs.weights[-1] / (1 - decay) if decay < 1 else 0
    return np.vstack([runs.totals, runs.weights[:-1] @ costs[1:] + rest])
