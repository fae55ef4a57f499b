"""The range of inputs to try, where the plant does not bound them or only lists them."""

from itertools import product

import numpy as np

from bridge.continuous.bounds import Box
from bridge.continuous.grid.grid import Grid
from bridge.continuous.model import Model
from bridge.core.arrays import Floats

SAMPLES, MOST_TRIPLINGS = 64, 20


def first_range(model: Model, grid: Grid) -> Box:
    """Wide enough for each input to outweigh the plant's own drift, if it can."""
    (lower, upper), is_open = model.inputs, ~np.isfinite(model.inputs)
    rest, x, widths = np.zeros(model.m).clip(lower, upper), _states(grid), (grid.upper - grid.lower)[:, None]

    def box(reach: Floats) -> Box:
        return Box(np.where(is_open[0], rest - reach, lower), np.where(is_open[1], rest + reach, upper))

    def motion(u: Floats) -> Floats:
        return (model.motion(x, np.tile(u[:, None], SAMPLES)) - x * bool(model.plant.dt)) / widths

    def effect(axis: int, reach: Floats) -> float:
        ends = [motion(np.where(np.arange(model.m) == axis, side, middle)) for side in box(reach)]
        return float(np.median(abs(ends[1] - ends[0]).max(axis=0)))

    reach = np.where(is_open.all(axis=0), 1.0, 2.0)
    middle = np.mean(box(reach), axis=0)
    for axis in np.flatnonzero(is_open.any(axis=0)).tolist():
        drift = np.quantile(abs(motion(middle)).max(axis=0), 0.9)
        for _ in range(MOST_TRIPLINGS):
            if not 0 < (now := effect(axis, reach)) < 2 * drift or not effect(axis, 3 * reach) > 1.5 * now:
                break
            reach[axis] *= 3
    return box(reach)


def refitted(model: Model, box: Box, inputs: Floats) -> Box:
    """Fit the open sides to the inputs that a policy uses."""
    (lower, upper), (least, most) = box, np.quantile(inputs, [0.002, 0.998], axis=1)
    width, reach = upper - lower, np.maximum(most - least, np.maximum(abs(least), abs(most)))
    pressed = (
        (least <= lower + 1e-9 * width) & (lower > model.inputs.lower),
        (most >= upper - 1e-9 * width) & (upper < model.inputs.upper),
    )
    is_loose = (reach < width / 4) & ~pressed[0] & ~pressed[1]
    margin = np.maximum(reach / 3, width / 100)
    lower = np.where(pressed[0], lower - width, np.where(is_loose, least - margin, lower))
    upper = np.where(pressed[1], upper + width, np.where(is_loose, most + margin, upper))
    sides = zip(model.inputs, (lower, upper), strict=True)
    return Box(*(np.where(np.isfinite(own), own, fitted) for own, fitted in sides))


def adds_nothing(model: Model, grid: Grid, box: Box, wider: Box) -> bool:
    """Whether the wider box only repeats the motions and costs of the other, as more turns of an angle do."""
    if (wider.lower > box.lower).any() or (wider.upper < box.upper).any() or np.array_equal(box, wider):
        return False
    x, shares = _states(grid).repeat(400, axis=1), np.random.default_rng(0).random((400 * SAMPLES, model.m))
    spans = []
    for lower, upper in (box, wider):
        u = (lower + shares * (upper - lower)).T
        spans.append(np.ptp(np.vstack([model.motion(x, u), model.cost(x, u)]).reshape(-1, 400), axis=1))
    return bool((spans[1] <= 1.002 * spans[0]).all())


def fills_its_box(model: Model, grid: Grid) -> bool:
    """Whether switching fast between the listed inputs does all that any input between them would, and no more."""
    if model.plant.dt or (listed := model.plant.input_set) is None or len(listed) < 2**model.m:
        return False
    corners = np.array(list(product(*np.transpose(model.inputs))))
    if not set(map(tuple, corners)) <= set(map(tuple, listed)):
        return False
    x, between = _states(grid), np.random.default_rng(0).dirichlet(np.ones(len(corners)), 4) @ corners
    u = np.vstack([listed, between])
    try:
        points = np.tile(x, len(u)), u.T.repeat(SAMPLES, axis=1)
        outputs = np.vstack([model.motion(*points), model.cost(*points)]).reshape(-1, len(u), SAMPLES)
    except Exception:  # the functions need only be defined on the list
        return False
    basis = np.column_stack([np.ones(len(u)), u])
    return bool(
        (abs(basis @ np.linalg.pinv(basis) @ outputs - outputs) <= 1e-9 * abs(outputs).max(axis=1, keepdims=True)).all()
    )


def _states(grid: Grid) -> Floats:
    return grid.columns(np.random.default_rng(0).integers(grid.size, size=SAMPLES))
