"""Cross-checks of a plant on a grid."""

import math
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from bridge import plot
from bridge.api.calls import solve
from bridge.checks.comparison import Checks, Gap, Skip, apart, require_telling
from bridge.checks.sampling import sampling_error
from bridge.checks.tables import PROVED, require_small, worth
from bridge.continuous.batch import agent_of, run_batch
from bridge.continuous.calling import Batched
from bridge.continuous.equilibria import linearize
from bridge.continuous.grid.discretize import discretize
from bridge.continuous.grid.field import Field
from bridge.continuous.grid.grid import Grid
from bridge.continuous.grid.results import GridSolution
from bridge.continuous.mpc.controller import MPC
from bridge.continuous.paths.terminal import wrapped_like
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Floats, as_floats, largest_finite
from bridge.core.errors import ConvergenceError, ModelError
from bridge.linear.reading import read_vector

PROBES, LP_NODES, NOISY_RUNS, MOST_STEPS = 3, 400, 400, 3000
FLOOR = 1e-3  # of the value: no route here is meant to be closer
GRID = "grid"


def check_plant(
    checks: Checks, plant: ControlProblem, claims: Mapping[str, Any], grid: Grid | None, starts: Any
) -> None:
    if (best := checks.reference(GRID, partial(checks.solve, plant, grid=grid))) is None:
        return
    x = (
        trusted_states(best, PROBES)
        if starts is None
        else np.atleast_2d(read_vector(starts, "starts", best.model.n, varying=True))
    )
    value = best.value_at(x)
    slack = 3 * best.error_at(x) + FLOOR * abs(value).max(initial=0)
    closed_loop, steps_to_settle = cache(partial(_closed_loop, best, x)), cache(partial(_steps_to_settle, best, x))

    def needs_probes(route: Any) -> Gap:
        if not len(x):
            raise Skip("no state is free of the edge: use a larger box")
        require_telling(
            slack, abs(value), "the grid's own error is too large, or a start is spoiled or infeasible", 1.0
        )
        return route()

    def against(other: Floats, error: Any, basis: str) -> Gap:
        return Gap(apart(other, value), slack + error, basis)

    def by_second_scheme() -> Gap:
        if not plant.dt:
            other = checks.solve(plant, "upwind", grid=grid)
            require_telling(other.error_at(x), abs(value), "the upwind scheme's error is too large here", 1.0)
            return against(other.value_at(x), 3 * other.error_at(x), "three times both estimates")
        fine, coarse = (
            _monotone_value(checks, plant, each, x, best.model.m) for each in (best.grid, best.grid.coarser())
        )
        require_telling(apart(fine, coarse), abs(value), "the monotone scheme's error is too large here", 1.0)
        return against(
            fine, 3 * apart(fine, coarse).max(), "three times the estimate, and the change from a coarser grid"
        )

    @cache
    def holding() -> Any:
        """What holding each input for a step may add to a cost, which the grid's value leaves out."""
        if plant.dt or plant.goal is not None or plant.noise is not None:
            return 0.0
        whole, halved = (closed_loop(split)[0] for split in (1, 2))
        return 3 * np.nan_to_num(abs(whole - halved), posinf=0).max()

    def by_closed_loop() -> Gap:
        totals, error, basis = closed_loop(1)
        return against(totals, error + holding(), basis)

    @cache
    def paths(split: int = 1) -> list[Any]:
        _require_smooth(plant)
        ending = {} if plant.horizon is not None else {"horizon": split * steps_to_settle(), "terminal": best}
        try:
            return [
                checks.solve(
                    wrapped_like(best, plant),
                    "ilqr",
                    tol=None,
                    start=start,
                    step=best.step / split,
                    guess=best,
                    **ending,
                )
                for start in x
            ]
        except ConvergenceError:
            raise Skip("it did not converge") from None

    def by_costates() -> Gap:
        gradient, rough = best.gradient_at(x), checks.solve(plant, grid=best.grid.coarser()).gradient_at(x)
        size, width = np.linalg.norm(gradient * best.grid.spacing, axis=1), best.grid.spacing
        error = 3 * np.linalg.norm((gradient - rough) * width, axis=1) + 10 * FLOOR * size.max()
        require_telling(error, size, "the grid's gradient is too rough here", 1.0)
        costates = np.array([path.costates[0] for path in paths()])
        if ((gaps := np.linalg.norm((costates - gradient) * width, axis=1)) > error).any() and not plant.dt:
            finer = np.array([path.costates[0] for path in paths(2)])  # across a kink, the path's own step matters
            gaps, change = (np.linalg.norm((finer - other) * width, axis=1) for other in (gradient, costates))
            error = error + change
        return Gap(gaps, error, "the change from a coarser grid, over one cell")

    def by_planning() -> Gap:
        _require_smooth(plant)
        ending: dict[str, Any]
        if plant.horizon is not None:
            steps, ending = (
                len(best.slices) - 1,
                {"terminal": np.zeros((best.model.n,) * 2)} if plant.terminal is None else {},
            )
        elif plant.lq is not None and not best.grid.periodic:
            steps, ending = 2 * steps_to_settle(), {}
        else:
            steps, ending = min(steps_to_settle(), 40), {"terminal": best}
        if plant.lq is None and steps * best.model.m > 300:
            raise Skip("too large")
        mpc = MPC(wrapped_like(best, plant), steps, best.step, **ending)
        plans, leans = [mpc.plan(start) for start in x], isinstance(ending.get("terminal"), GridSolution)
        inherited = [best.error_at(plan.states[-1]) if leans else 0 for plan in plans]
        error = holding() + np.nan_to_num(inherited, posinf=0) * best.model.discount_over(best.step) ** steps
        return against(np.array([plan.cost for plan in plans]), error, f"three times the estimate; {steps} steps")

    routes = {
        "upwind grid" if not plant.dt else "monotone grid": by_second_scheme,
        "closed loop": by_closed_loop,
        "MPC": by_planning,
        "iLQR": lambda: against(np.array([path.cost for path in paths()]), holding(), "three times the estimate"),
    }
    for name, route in routes.items():
        checks.compare(name, GRID, partial(needs_probes, route))
    checks.compare("costate", "value gradient", partial(needs_probes, by_costates))
    checks.compare("LQR near the equilibrium", GRID, partial(_by_regulator, best))
    checks.compare("LP on a coarse grid", "pi", partial(_by_program, checks, best))
    checks.judge(claims, GRID, partial(_claimed, best))
    checks.drawings.append(("The value, with optimal paths", partial(_draw, best, x)))


def trusted_states(solution: GridSolution, count: int) -> Floats:
    """Rows of states from the middle of the box that are feasible, not spoiled, and not yet at the end."""
    grid = solution.grid
    shares = np.random.default_rng(0).uniform(-1, 1, (20 * count + 200, len(grid.shape)))
    x = (grid.lower + grid.upper) / 2 + shares * np.where(grid.wraps, 0.5, 0.3) * (grid.upper - grid.lower)
    x = x[(abs(shares).max(axis=1) > 0.3) & (solution.error_at(x) < np.inf)]
    with np.errstate(all="ignore"):
        x = x[np.isfinite(solution.value_at(x)) & ~solution.model.in_goal(x.T)] if len(x) else x
    return x[:count]


def _draw(best: GridSolution, x: Floats, ax: Any) -> None:
    plot.contours(best, ax=ax)
    if best.model.n == 2 and len(x):
        runs = run_batch(
            best.model, agent_of(best.controller, best.model, best.controller.step), x.T, 300, best.controller.step, 0
        )
        plot.paths(runs.states.transpose(2, 0, 1), grid=best.grid, ax=ax)


def _require_smooth(plant: ControlProblem) -> None:
    if plant.noise is not None or plant.goal or plant.obstacles or plant.input_set is not None:
        raise Skip("it takes no noise, goal, obstacles or listed inputs")


def _runs(best: GridSolution, x: Floats, steps: int, split: int = 1) -> Any:
    step = best.controller.step / split
    return run_batch(best.model, agent_of(best.controller, best.model, step), x.T, steps * split, step, 0)


def _steps_to_settle(best: GridSolution, x: Floats) -> int:
    runs = _runs(best, x, 600)
    left = np.cumsum((abs(runs.costs).T * runs.weights[:-1])[:, ::-1], axis=1)[:, ::-1]
    return int(np.clip((left > 1e-3 * left[:, :1]).sum(axis=1).max(), 5, 400))


def _closed_loop(best: GridSolution, x: Floats, split: int) -> tuple[Floats, Floats, str]:
    """The controller's real cost, with the grid's value for whatever is left."""
    plant, count = best.plant, 1 if best.plant.noise is None else NOISY_RUNS
    if (
        plant.goal is not None
        and np.count_nonzero(best.model.in_goal(best.grid.nodes.T)) < 2**best.model.n
        and not plant.dt
    ):
        raise Skip("the goal is too small for this grid's controller to hit at once")
    runs = _runs(
        best,
        x.repeat(count, axis=0),
        10**9 if plant.horizon is not None else MOST_STEPS // (1 if plant.goal else 5),
        split,
    )
    left = np.where(runs.ended, 0, runs.weights[-1] * best.timeline.value(runs.states[-1], 0))
    totals = (runs.totals + left).reshape(len(x), count).T
    held = abs(runs.costs).max(initial=0) * 2 * (plant.goal is not None)
    return (
        totals.mean(axis=0),
        sampling_error(totals, 0) + held,
        "three times the estimate" + ", and five standard errors" * (count > 1),
    )


def _monotone_value(checks: Checks, plant: ControlProblem, grid: Grid, x: Floats, size: int) -> Floats:
    inputs = (
        max(3, min(grid.shape) // (2 * size**2)) | 1
    )  # they are refined with the grid, so that their error shows too
    if grid.size * inputs**size > 10_000_000:
        raise Skip("too large")
    mdp = discretize(plant, grid, inputs)
    value = worth(checks.solve(mdp, tol=None))[: grid.size]
    return Field(grid, value, (mdp.infeasible[: grid.size] | np.isinf(value)).astype(float), curved=False).at(x.T)


def _by_regulator(best: GridSolution) -> Gap:
    """Beyond where the grid itself uses the Riccati value. Opposite states are averaged, so cubic terms cancel."""
    if not (rests := [rest for rest in best.rests if rest.regulator is not None]) or best.plant.input_set is not None:
        raise Skip("the grid found no smooth equilibrium that it needs a regulator for")
    rest, grid = rests[0], best.grid
    regulator, offsets = solve(linearize(best.plant, rest.x, rest.u)), np.diag(1.7 * rest.radius(grid))
    inputs = rest.u + np.vstack([offsets, -offsets]) @ regulator.K.T
    x = rest.x + np.array([offsets, -offsets, 1.5 * offsets, -1.5 * offsets])
    if best.model.inputs.excess(inputs) or best.is_spoiled(x.reshape(-1, len(offsets))).any():
        raise Skip("the grid is too coarse to have nodes near the equilibrium")
    (near, far), truth = (
        (best.value_at(x.reshape(-1, len(offsets))).reshape(2, 2, -1).mean(axis=1)),
        (offsets @ regulator.P @ offsets).diagonal(),
    )
    tolerance = 2 * abs(far / 2.25 - near) + 3 * best.error_at(x[0]) + 10 * FLOOR * truth
    require_telling(tolerance / truth, 1, "the plant is too far from linear over a few cells", 0.5)
    return Gap(abs(near - truth), tolerance, "the change at half as far again")


def _by_program(checks: Checks, best: GridSolution) -> Gap:
    grid, plant = best.grid, best.plant
    if plant.horizon is not None:
        raise Skip("too large: a horizon has a copy of the grid for each step")
    points = np.minimum(grid.shape, max(3, math.floor(LP_NODES ** (1 / len(grid.shape)))))
    require_small(
        mdp := discretize(
            plant, Grid(grid.lower, grid.upper, points, grid.periodic), inputs=5 if best.model.m < 3 else 3
        )
    )
    first, second = (checks.solve(mdp, method, tol=None) for method in ("lp", "pi"))
    return Gap(apart(first.value, second.value).max(), first.error_bound + second.error_bound, PROVED)


def _claimed(best: GridSolution, claim: Any, name: str, share: float) -> Gap:
    """Values at the nodes, or a function of the state."""
    trusted = np.isfinite(best.value.ravel()) & ~best.spoiled.ravel()
    if callable(claim):
        with np.errstate(all="ignore"):
            values = Batched(claim, name, 1)(best.grid.nodes[trusted].T)[0]
    elif (values := as_floats(claim, name)).size == best.grid.size:
        values = values.ravel()[trusted]
    else:
        raise ModelError(f"{name} must be a function of x, or have a value for each node, {best.grid.shape}.")
    truth = best.value.ravel()[trusted]
    floor = max(share, FLOOR) * largest_finite(truth)
    return Gap(apart(values, truth), 3 * best.node_errors[trusted] + floor, "three times the estimate at each node")
