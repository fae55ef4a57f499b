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
from bridge.checks.gridded import by_grid, by_gridded_vi
from bridge.continuous.grid.grid import Grid
from bridge.continuous.mpc.controller import MPC
from bridge.core.arrays import ROUNDOFF, Floats, as_floats
from bridge.core.errors import ConvergenceError, ModelError, NoSolutionError
from bridge.linear.controllers import LinearController
from bridge.linear.lq import LQ
from bridge.linear.results import LQSolution
from bridge.linear.sampling import sample
from bridge.linear.stage import is_indefinite

OUTSIDERS = {"scipy": ("schur", 1e-10, 1e-5), "sdp": ("sdp", 1e-7, 1e-4)}  # with the least and the most error allowed
MOST_PROGRAM, MOST_PLANNED = 30, 60  # states and inputs together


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
        checks.compare("HJB grid", "scipy", lambda: by_grid(checks, plain, grid, outsider("scipy")[0]))
    checks.compare("VI on a grid", "scipy", lambda: by_gridded_vi(checks, plain, grid, outsider("scipy")[0]))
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
