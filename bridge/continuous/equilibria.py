"""Steady states of a plant, and the linear-quadratic problem about one."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bridge.continuous.bounds import Box
from bridge.continuous.calling import describe_point
from bridge.continuous.derivatives import Expansion, expand, expand_closely
from bridge.continuous.model import Model
from bridge.continuous.problem import ControlProblem, as_plant
from bridge.core.arrays import Floats, as_floats
from bridge.core.errors import ModelError
from bridge.core.quiet import quietly
from bridge.linear.lq import LQ
from bridge.linear.reading import read_vector
from bridge.linear.stage import Stage

STEADY = 1e-3  # the drift that may remain at a given equilibrium, as a share of the terms that cancel there
ROUNDING = 1e-9  # of a matrix's size: a smaller entry of a difference quotient is noise


def linearize(plant: ControlProblem | LQ, x: ArrayLike, u: ArrayLike | None = None) -> LQ:
    """The LQ problem in the distances from the equilibrium ``(x, u)``, with the plant's time base, discount and noise.

    ``u`` defaults to zero. If the cost has a slope there, the LQ has it too, and its weights include the curvature of
    the dynamics at the steady costate, so that its gain is still the optimal one's first-order term.
    """
    plant = as_plant(plant, "linearize")
    x = read_vector(x, "x", plant.n_states or as_floats(x, "x").size)
    model = Model(plant, x)
    u = np.zeros(model.m) if u is None else read_vector(u, "u", model.m)
    model.motion.at(x, u), model.cost.at(x, u)
    point = np.concatenate([x, u])
    expansion = expansion_at(model, point)
    drift = expansion.value[:-1] - x * bool(plant.dt)
    terms = abs(expansion.slope[:-1] - np.eye(model.n, len(point)) * bool(plant.dt)) @ (abs(point) + 1e-4)
    if (abs(drift) > STEADY * terms + 1e-12 * abs(x).max()).any():
        raise ModelError(
            f"{describe_point(x, u)} is not an equilibrium: the state moves by {np.array2string(drift, precision=4)} "
            f"in {'a step' if plant.dt else 'a unit of time'}. Pass the input that holds it there."
        )
    lq = as_lq(model, expansion)
    if plant.horizon is None:
        return lq
    with np.errstate(all="ignore"):
        ending = expand_closely(lambda points: model.terminal(points)[None], x)
    size = abs(ending.curvature).max()
    if abs(ending.slope).max() > 1e-6 * size or abs(ending.value[0]) > 1e-9 * size:
        raise ModelError(
            f"An LQ's terminal cost is zero and level at the equilibrium, but at {describe_point(x)} this one is "
            f'{ending.value[0]:.4g}, with the slope {ending.slope[0]}. Linearise where it is least, or use "ilqr".'
        )
    return lq.replace(horizon=plant.horizon, terminal=ending.curvature[0] / 2)


def expansion_at(model: Model, point: Floats, sizes: Floats | None = None) -> Expansion:
    """Of the dynamics and then the cost, over (x, u)."""
    with np.errstate(all="ignore"):
        expansion = expand_closely(lambda points: _both(model, points), point, sizes)
    if not all(np.isfinite(part).all() for part in expansion):
        raise ModelError(f"dynamics or cost has no derivative at {describe_point(*np.split(point, [model.n]))}.")
    return expansion


def as_lq(model: Model, expansion: Expansion) -> LQ:
    plant, n, (value, slope, curvature) = model.plant, model.n, expansion
    options: dict[str, Any] = {"discount": plant.discount} if plant.dt else {"discount_rate": plant.discount_rate}
    form, root = curvature[-1], np.sqrt(abs(curvature[-1].diagonal()))
    if (abs(slope[-1]) > 1e-6 * root * np.sqrt(1 + abs(value[-1]))).any():
        state = np.eye(*slope[:-1].shape)
        adjoint = plant.discount * slope[:-1] - state if plant.dt else slope[:-1] - plant.discount_rate * state
        costate = np.linalg.lstsq(adjoint.T, -slope[-1])[0] * plant.discount
        form = form + np.tensordot(costate, curvature[:-1], 1)
        options |= {"q": slope[-1, :n] / 2, "r": slope[-1, n:] / 2}
    if abs(value[-1]) > 1e-14 * abs(form).max():
        options["constant"] = value[-1]
    form = np.where(abs(form) > ROUNDING * np.outer(root, root), form, 0)
    return LQ(*Stage.of(slope[:-1], form / 2), dt=plant.dt, noise=plant.noise, signals=plant.signals, **options)


def cheapest_equilibrium(model: Model, start: Floats, sizes: Floats, box: Box) -> tuple[Floats, float] | None:
    """A local minimum of the cost over the steady (x, u) in the box, and that cost."""
    from scipy.optimize import minimize

    def local(shares: Floats) -> Expansion:
        return expand(lambda points: _steadiness(model, points), (shares * sizes)[None], 1e-5 * sizes)

    with np.errstate(all="ignore"), quietly():
        first = local(start / sizes)
        if not first.value.any():
            return start, 0.0
        units = abs(first.value[0]) + abs(first.slope[0]) @ sizes
        units[-1] += sizes @ abs(first.curvature[0, -1]).clip(max=1e300) @ sizes / 1e3
        units[~(units > 0)] = 1
        steady = {
            "type": "eq",
            "fun": lambda shares: local(shares).value[0, :-1] / units[:-1],
            "jac": lambda shares: local(shares).slope[0, :-1] * sizes / units[:-1, None],
        }
        result = minimize(
            lambda shares: ((here := local(shares)).value[0, -1] / units[-1], here.slope[0, -1] * sizes / units[-1]),
            start / sizes,
            jac=True,
            method="SLSQP",
            bounds=list(zip(box.lower / sizes, box.upper / sizes, strict=True)),
            constraints=[steady],
            options={"ftol": 1e-22, "maxiter": 60},
        )
        shares = np.where(abs(result.x) < 1e-9, 0, result.x)
        value = local(shares).value[0]
    return (shares * sizes, float(value[-1])) if (abs(value[:-1]) <= 1e-7 * units[:-1]).all() else None


def _both(model: Model, points: Floats) -> Floats:
    """NaN where a function refuses a point: a long step may leave its domain."""
    x, u = points[: model.n], points[model.n :]
    try:
        return np.vstack([model.motion.unchecked(x, u), model.cost.unchecked(x, u)])
    except ModelError:
        if points.shape[1] == 1:
            return np.full((model.n + 1, 1), np.nan)
        return np.hstack([_both(model, half) for half in np.array_split(points, 2, axis=1)])


def _steadiness(model: Model, points: Floats) -> Floats:
    outputs = _both(model, points)
    outputs[:-1] -= points[: model.n] * bool(model.plant.dt)
    return outputs
