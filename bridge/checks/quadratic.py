"""Cross-checks of a linear-quadratic problem."""

import math
import re
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import linalg

from bridge import plot
from bridge.api.calls import evaluate, solve
from bridge.api.simulation import simulate
from bridge.checks.comparison import Checks, Gap, Skip, require_telling
from bridge.continuous.grid.discretize import discretize
from bridge.continuous.grid.grid import Grid
from bridge.continuous.mpc.controller import MPC
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import ROUNDOFF, Floats, as_floats
from bridge.core.errors import ConvergenceError, LimitError, ModelError, NoSolutionError
from bridge.linear.controllers import LinearController
from bridge.linear.lq import LQ
from bridge.linear.results import LQSolution
from bridge.linear.sampling import sample
from bridge.linear.stage import is_indefinite

OUTSIDERS = {"scipy": ("schur", 1e-10, 1e-5), "sdp": ("sdp", 1e-7, 1e-4)}  # with the least and the most error allowed
MOST_PROGRAM, MOST_PLANNED, MOST_GRIDDED = 30, 60, 3  # states and inputs together
MOST_FINENESS = 8
POINTS = {1: (81, 161, 321), 2: (21, 41, 81)}


def check_lq(checks: Checks, lq: LQ, claims: Mapping[str, Any], grid: Grid | None) -> None:
    name = "doubling" if lq.horizon is None else "recursion"
    if (best := checks.reference(name, partial(checks.solve, lq))) is None:
        return
    if lq.horizon is None:
        _check_steady(checks, best, grid)
    elif lq.dt:
        checks.compare("quadratic program", name, partial(_by_program, lq.replace(noise=None)))
        checks.compare("simulation", name, partial(_by_simulation, lq.replace(noise=None)))
    if not lq.dt:
        checks.compare("sampled", "continuous time", partial(_by_sampling, best))
    checks.judge(claims, name, partial(_claimed, best))


def _check_steady(checks: Checks, best: LQSolution, grid: Grid | None) -> None:
    lq = best.lq
    plain = LQ(*lq.stage, dt=lq.dt, discount=lq.discount, discount_rate=lq.discount_rate or None)

    def by(method: str) -> Gap:
        other = checks.solve(lq, method)
        return Gap(_norm(other.P - best.P), _error(other) + _error(best), "ten times the error estimates")

    @cache
    def outsider(name: str) -> tuple[Floats, float]:
        """It states no error, so its residual has to, within limits."""
        method, least, most = OUTSIDERS[name]
        if name == "sdp" and sum(lq.B.shape) > MOST_PROGRAM:
            raise Skip(f"too large: over {MOST_PROGRAM} states and inputs")
        try:
            found = checks.solve(plain, method, tol=1.0, refine=False)
        except ConvergenceError as failure:
            if (found := failure.best) is None:
                raise Skip("its solver gave no usable answer") from None
        error = 5 * found.error_estimate * _norm(found.P)
        noise = least * 1e-1 * (_norm(lq.Q) + _norm(1 / lq.equation().form_unit))
        if name == "sdp" and not error <= most * _norm(found.P) + noise and _norm(found.P - best.P) <= 10 * error:
            raise Skip("too ill-conditioned for an interior-point method")
        return found.P, float(np.fmin(error, most * _norm(found.P))) + least * _norm(found.P) + noise

    def by_outsider(name: str) -> Gap:
        P, error = outsider(name)
        return Gap(_norm(P - best.P), error + _error(best), "its own residual")

    for name in OUTSIDERS:
        checks.compare(name, "doubling", partial(by_outsider, name))
    for method in ("vi", "pi"):
        checks.compare(method, "doubling", partial(by, method))
    checks.compare("MPC, no terminal cost", "doubling", partial(_by_planning, checks, plain, best))
    if not lq.dt:
        checks.compare("HJB grid", "scipy", lambda: _by_grid(checks, plain, grid, outsider("scipy")[0]))
    checks.compare("VI on a grid", "scipy", lambda: _by_gridded_vi(checks, plain, grid, outsider("scipy")[0]))
    for name in checks.series:
        checks.drawings.append((f"The relative error of {name}", partial(_draw, checks.series, name)))


def _draw(series: Any, name: str, ax: Any) -> None:
    sizes, errors = series[name]
    (plot.horizon_error if "MPC" in name else plot.grid_error)(sizes, errors, ax)


def _probe(lq: LQ) -> Floats:
    """A state that leans on every direction."""
    unit = lq.equation().state_unit if lq.horizon is None else 1.0
    return np.random.default_rng(0).uniform(0.5, 1, lq.n_states) * (-1) ** np.arange(lq.n_states) * unit


def _by_planning(checks: Checks, lq: LQ, best: LQSolution) -> Gap:
    """A plan's cost is below the optimum, by no more than the value of the state that it ends in."""
    if sum(lq.B.shape) > MOST_PLANNED or is_indefinite(lq.stage.cost) or np.linalg.eigvalsh(lq.R)[0] <= 0:
        raise Skip(
            f"it needs a positive R, a cost that is never negative, and at most {MOST_PLANNED} states and inputs"
        )
    steps = lq if lq.dt else sample(lq, 0.5 / (abs(best.poles).max() or 1))
    P, x = (best if lq.dt else solve(steps)).P, _probe(lq)
    value, horizons, errors = x @ P @ x, [], []
    for horizon in (2**power for power in range(11)):
        plan = MPC(steps, horizon, terminal=np.zeros(P.shape)).plan(x)
        left = steps.discount**horizon * plan.states[-1] @ P @ plan.states[-1]
        horizons.append(horizon)
        errors.append(abs(plan.cost - value) / (value or 1))
        if left <= 1e-9 * value:
            break
    tolerance = left + 1e-9 * (value + x @ lq.Q @ x) + _error(best) * (x @ x)
    require_telling(left, value, "no affordable horizon is long enough, or the cost misses an unstable mode", 1e-2)
    checks.series["MPC"] = horizons, errors  # type: ignore[assignment]
    return Gap(abs(plan.cost - value), tolerance, f"the value that is left after {horizon} steps")


def _by_sampling(best: LQSolution) -> Gap:
    lq = best.lq
    if lq.horizon is None:
        step = 0.05 / (abs(best.poles).max() or 1)
    else:
        fastest = abs(np.linalg.eigvals(lq.term("A") - lq.term("B") @ best.K)).max()
        step = (
            lq.horizon
            / (lq.periods or 1)
            / min(math.ceil(max(50, 10 * lq.horizon * fastest) / (lq.periods or 1)), 2000)
        )
    coarse, fine = (_first(solve(sample(lq.replace(noise=None), each)).P) for each in (step, step / 2))
    tolerance = _norm(coarse - fine) + 1e-9 * (_norm(fine) + _norm(lq.Q) * step) + _error(best)
    require_telling(_norm(coarse - fine), _norm(fine), "too stiff for any affordable step")
    return Gap(_norm(fine - _first(best.P)), tolerance, f"halving a step of {step:.2g}")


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


def _by_grid(checks: Checks, lq: LQ, given: Grid | None, P: Floats) -> Gap:
    solution, usable, x = _on_grid(lq, _box(lq, given, POINTS.get(lq.n_states, (2,))[-1]), checks)
    value, truth = solution.value.ravel()[usable], np.einsum("ki,ij,kj->k", x, P, x)
    _require_seen(lq, P)
    require_telling(tolerance := 3 * solution.node_errors[usable].max(), truth, "the grid is too coarse for this plant")
    return Gap(
        abs(value - truth).max(),
        tolerance + 1e-5 * truth.max(),
        f"three times the grid's estimate; order {solution.order:.1f}",
    )


def _by_gridded_vi(checks: Checks, lq: LQ, given: Grid | None, P: Floats) -> Gap:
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


def _by_program(lq: LQ) -> Gap:
    import cvxpy as cp

    if lq.horizon * sum(lq.B.shape[-2:]) ** 2 > 100_000 or lq.horizon > 300 or not lq.horizon:
        raise Skip("too large")
    x, stages = _probe(lq), [lq.stage_at(time) for time in range(lq.horizon)]
    if any(
        is_indefinite(
            np.delete(np.delete(stage.cost, [lq.n_states] * lq.is_affine, 0), [lq.n_states] * lq.is_affine, 1)
        )
        for stage in stages
    ):
        raise Skip("the cost is not convex")
    path, n = cp.Variable((lq.horizon + 1, stages[0].cost.shape[0])), lq.n_states
    rules = [path[0, : len(stages[0].A)] == np.append(x - lq.term("reference"), [1] * lq.is_affine)]
    cost = lq.discount**lq.horizon * cp.quad_form(path[-1, :n], cp.psd_wrap(lq.terminal))
    for time, stage in enumerate(stages):
        rules.append(path[time + 1, : len(stage.A)] == stage.dynamics @ path[time])
        form, slope = stage.cost, np.zeros(len(stage.cost))
        if lq.is_affine:
            slope, slope[n], form[n], form[:, n] = 2 * form[n], form[n, n], 0, 0
        cost += lq.discount**time * (cp.quad_form(path[time], cp.psd_wrap(form)) + slope @ path[time])
    program, value = cp.Problem(cp.Minimize(cost), rules), solve(lq).value_at(x)
    try:
        program.solve(cp.CLARABEL)
    except cp.SolverError:
        raise Skip("its solver gave no usable answer") from None
    return Gap(abs(program.value - value), 1e-6 * (abs(value) + 1e-2), "Clarabel's tolerance")


def _by_simulation(lq: LQ) -> Gap:
    solution, x = solve(lq), _probe(lq)
    run = simulate(lq, solution, x)
    size = abs(run.costs).sum() + abs(run.cost)
    return Gap(abs(run.cost - solution.value_at(x)), 1e-9 * size + _error(solution) * (x @ x), "rounding")


def _claimed(best: LQSolution, claim: Any, name: str, share: float) -> Gap:
    """Where a gain has the shape of P, it is taken for one only if its name has K or gain as a word."""
    is_gain = isinstance(claim, LinearController) or re.search(r"(?<![a-z])(k|gain)(?![a-z])", name.lower())
    given, lq = np.atleast_2d(as_floats(getattr(claim, "P", getattr(claim, "K", claim)), name)), best.lq
    options = [
        (label, truth)
        for label, whole in (("P", best.P), ("K", best.K))
        for truth in (whole, _first(whole))
        if truth.shape == given.shape
    ]
    if not options:
        raise ModelError(
            f"{name} must be a P of shape {_first(best.P).shape} or a K of shape {_first(best.K).shape}, but has "
            f"shape {given.shape}."
        )
    label, truth = options[-1 if is_gain and not hasattr(claim, "P") else 0]
    tolerance, basis = (share + 10 * best.error_estimate) * _norm(truth), f"{share:g} of {label}"
    if label == "K" and lq.horizon is None and np.isfinite(given).all():
        try:
            basis += f"; its cost matrix is {_norm(evaluate(lq, given).P - best.P) / (_norm(best.P) or 1):.2g} above P"
        except NoSolutionError:
            basis += "; it does not stabilise, and gains here mean u = -Kx"
    if label == "K" or not truth.any():
        return Gap(_norm(given - truth), tolerance + _error(best) * (label == "P"), basis)
    weights = abs(truth.diagonal(0, -2, -1))  # so that a state in small units counts too
    unit = np.sqrt(weights + 1e-9 * weights.max())
    scale = unit[..., None] * unit[..., None, :]
    return Gap(
        [_norm(given - truth), _norm((given - truth) / scale)],
        [tolerance + _error(best), 10 * share * len(unit.T) + _error(best) / scale.min()],
        basis,
    )


def _first(matrices: Floats) -> Floats:
    return matrices if matrices.ndim == 2 else matrices[0]


def _error(solution: LQSolution) -> float:
    return 10 * min(solution.error_estimate * (_norm(_first(solution.P)) + ROUNDOFF * _norm(solution.lq.Q)), 1e300)


def _norm(matrix: Floats) -> float:
    return float(linalg.norm(np.ravel(matrix), check_finite=False))
