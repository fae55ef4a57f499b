"""A linear-quadratic problem on grids, against a Riccati matrix that the grids do not use."""

import math
from typing import Any

import numpy as np

from bridge.api.calls import solve
from bridge.checks.comparison import Checks, Gap, Skip, require_telling
from bridge.continuous.grid.discretize import discretize
from bridge.continuous.grid.grid import Grid
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Floats
from bridge.core.errors import ConvergenceError, LimitError, ModelError, NoSolutionError
from bridge.linear.lq import LQ
from bridge.linear.sampling import sample
from bridge.linear.stage import is_indefinite

MOST_GRIDDED = 3  # states and inputs together
MOST_FINENESS = 8
POINTS = {1: (81, 161, 321), 2: (21, 41, 81)}


def _box(lq: LQ, given: Grid | None, points: int) -> Grid:
    """By default in balanced units, which come from the problem's matrices alone."""
    if sum(lq.B.shape) > MOST_GRIDDED or lq.n_states not in POINTS:
        raise Skip("too large: a grid is tried for two states and one input, or one state and two")
    if is_indefinite(lq.stage.cost) or not lq.Q.any():
        raise Skip("a grid finds the least cost, which is the stabilising solution only if the cost sees the state")
    unit = lq.equation().state_unit
    return Grid(-unit, unit, points) if given is None else Grid(given.lower, given.upper, points)


def _on_grid(lq: LQ, grid: Grid, checks: Checks) -> tuple[Any, Floats, Floats]:
    """The grid's solution, and the nodes and the states at which it can be trusted."""
    try:
        solution = checks.solve(lq, grid=grid, tol=None, riccati=False)
    except (ModelError, NoSolutionError) as error:
        raise Skip(f"no grid suits it: {error}") from None
    shares = abs(grid.nodes - (grid.lower + grid.upper) / 2) / (grid.upper - grid.lower)
    usable = (
        np.isclose(shares.max(axis=1), 0.2, atol=0.026)
        & ~solution.spoiled.ravel()
        & np.isfinite(solution.value.ravel())
    )
    if not usable.any():
        raise Skip("every optimal path leaves the box: pass grid= with one that suits the plant")
    return solution, usable, grid.nodes[usable]


def by_grid(checks: Checks, lq: LQ, given: Grid | None, P: Floats) -> Gap:
    solution, usable, x = _on_grid(lq, _box(lq, given, POINTS.get(lq.n_states, (2,))[-1]), checks)
    value, truth = solution.value.ravel()[usable], np.einsum("ki,ij,kj->k", x, P, x)
    _require_seen(lq, P)
    require_telling(tolerance := 3 * solution.node_errors[usable].max(), truth, "the grid is too coarse for this plant")
    return Gap(
        abs(value - truth).max(),
        tolerance + 1e-5 * truth.max(),
        f"three times the grid's estimate; order {solution.order:.1f}",
    )


def by_gridded_vi(checks: Checks, lq: LQ, given: Grid | None, P: Floats) -> Gap:
    """Plain value iteration on ever finer MDPs, which end in the origin's own cell."""
    sizes = POINTS.get(lq.n_states, (2,))
    coarse = _box(lq, given, sizes[0])
    _require_seen(lq, P)
    overview, _, x = _on_grid(lq, coarse, checks)
    if not lq.dt:
        P = solve(lq := sample(lq, 2 * overview.step), "schur", tol=1.0, refine=False).P
    reach = abs(np.array(overview.input_range)).max(axis=0)
    # The origin's cell is out of reach unless neighbouring inputs lead to less than a cell apart.
    fineness = max(1, 1.3 * (abs(lq.B) * reach / (coarse.upper - coarse.lower)[:, None] * 2).max())
    if fineness > MOST_FINENESS:
        raise Skip("too large: one step of this plant needs too many inputs to land in a cell")
    x = _staying(lq, P, x, coarse, reach)
    truth, values = np.einsum("ki,ij,kj->k", x, P, x), []
    plant = ControlProblem.from_lq(lq, (-reach, reach), (coarse.lower, coarse.upper))  # clamping would be a free ride
    for points in sizes:
        mdp = discretize(
            plant,
            grid := Grid(coarse.lower, coarse.upper, points),
            inputs=round(fineness * (points if lq.n_inputs == 1 else points / 8)) | 1,
            riccati=False,
        )
        nodes = grid.nearest(x.T)
        try:
            values.append(checks.solve(mdp, "vi", tol=1e-5 * truth.max(), max_iter=3000).value[nodes])
        except ConvergenceError as error:
            raise LimitError(str(error)) from None
    if (kept := np.isfinite(values).all(axis=0)).any():  # interpolation can blur a path over the edge
        truth, values = truth[kept], [value[kept] for value in values]
    require_telling(
        tolerance := 3 * abs(np.subtract(*values[1:])).max(), 2 * truth, "the grids are too coarse for this plant"
    )
    errors = [float(abs(value - truth).max() / truth.max()) for value in values]
    checks.series["VI on a grid"] = list(sizes), errors
    order = math.log2(errors[0] / errors[2]) / 2 if errors[2] and errors[0] else math.nan
    return Gap(
        errors[2] * truth.max(), tolerance + 1e-4 * truth.max(), f"the change from the grid before; order {order:.1f}"
    )


def _staying(lq: LQ, P: Floats, x: Floats, grid: Grid, reach: Floats) -> Floats:
    """The rows whose optimal path keeps within the grid and the inputs, so that those do not change its cost."""
    gain = np.linalg.lstsq(lq.R + lq.discount * lq.B.T @ P @ lq.B, lq.discount * lq.B.T @ P @ lq.A + lq.N.T)[0]
    now, stays = x, np.ones(len(x), bool)
    for _ in range(2000):
        stays &= ((grid.lower < now) & (now < grid.upper)).all(axis=1) & (abs(now @ gain.T) < reach).all(axis=1)
        now = now @ (lq.A - lq.B @ gain).T * stays[:, None]
    if not stays.any():
        raise Skip("every optimal path leaves the box: pass grid= with one that suits the plant")
    return x[stays]


def _require_seen(lq: LQ, P: Floats) -> None:
    """Where the cost misses an unstable mode, the least cost leaves that mode alone."""
    A, _, H = (
        lq.equation().in_steps().without_inputs() if np.linalg.eigvalsh(lq.R)[0] > 0 else (0 * P, 0, np.eye(len(P)))
    )
    poles, modes = np.linalg.eig(A)
    if not P.any() or ((abs(poles) >= 1) & (np.linalg.norm(H @ modes, axis=0) <= 1e-5 * max(abs(H).max(), 1e-3))).any():
        raise Skip("a grid finds the least cost, which is the stabilising solution only if the cost sees every mode")
