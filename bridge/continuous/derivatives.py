"""Central differences of a function that takes many points at once."""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from bridge.core.arrays import Floats

LADDER = 4.0 ** -np.arange(-2, 16)  # steps to try, as shares of a variable's size
TINY = 1e-4


class Expansion(NamedTuple):
    """For each point and output: (k, o), (k, o, d) and (k, o, d, d)."""

    value: Floats
    slope: Floats
    curvature: Floats


def expand(function: Callable[[Floats], Floats], points: Floats, steps: Floats) -> Expansion:
    """``points`` is (k, d), and ``steps`` broadcasts to it. The function maps columns to columns."""
    (count, size), (offsets, weights) = points.shape, _stencil(points.shape[1])
    probes = points.T[:, :, None] + np.atleast_2d(steps).T[:, :, None] * offsets[:, None, :]
    outputs = function(probes.reshape(size, -1)).reshape(-1, count, offsets.shape[1]).swapaxes(0, 1)
    differences, steps = (outputs - outputs[..., :1]) @ weights, steps.reshape(-1, 1, size)
    curvature = differences[..., size:].reshape(count, -1, size, size) / (steps[..., None] * steps[..., None, :])
    return Expansion(outputs[..., 0], differences[..., :size] / steps, curvature)


def expand_closely(function: Callable[[Floats], Floats], point: Floats, sizes: Floats | None = None) -> Expansion:
    """At one point, whatever its scale. Each entry takes the step at which Richardson's extrapolation is steadiest."""
    if sizes is None:
        return _expand_unscaled(function, point)
    ladder = expand(function, np.tile(point, (len(LADDER), 1)), np.outer(LADDER, sizes))
    noise = 2e-16 * abs(ladder.value[0])

    def steadiest(estimates: Floats, rounding: Floats) -> Floats:
        better = estimates[1:] + (estimates[1:] - estimates[:-1]) / 15
        change = abs(np.diff(better, axis=0))
        doubt = np.nan_to_num(np.maximum(change[:-1], change[1:] / 16) + rounding[2:-1], nan=np.inf)
        return np.take_along_axis(better[1:], doubt.argmin(axis=0)[None], axis=0)[0]

    steps = np.outer(LADDER, sizes)[:, None, :]
    slope = steadiest(ladder.slope, noise[:, None] / steps)
    noise = noise + 2e-16 * abs(slope) @ abs(point)
    return Expansion(
        ladder.value[0],
        slope,
        steadiest(ladder.curvature, noise[:, None, None] / (steps[..., None] * steps[..., None, :])),
    )


def _expand_unscaled(function: Callable[[Floats], Floats], point: Floats) -> Expansion:
    """A tiny coordinate is round-off beside zero, unless the function bends on that very scale."""
    wide, nudges = expand_closely(function, point, np.where(abs(point) > TINY, abs(point), 1.0)), point / 100
    change = function(point[:, None] + np.diag(nudges)) - wide.value[:, None]
    expected = wide.slope * nudges + np.einsum("oii->oi", wide.curvature) * nudges**2 / 2
    is_met = (abs(change - expected) <= 1e-3 * abs(change) + 1e-13 * (1 + abs(wide.value[:, None]))).all(axis=0)
    is_fine = ~is_met & (abs(point) <= TINY) & (point != 0)
    return (
        expand_closely(function, point, np.where(is_fine | (abs(point) > TINY), abs(point), 1.0))
        if is_fine.any()
        else wide
    )


@cache
def _stencil(size: int) -> tuple[Floats, Floats]:
    """The offsets, (d, p), and the weights that give the slope and the flattened curvature, (p, d + d * d)."""
    axes, pairs = np.eye(size), list(combinations(range(size), 2))
    directions = np.array([*axes, *(axes[i] + axes[j] for i, j in pairs)])
    curvature = np.zeros((len(directions), size, size))
    curvature[range(size), range(size), range(size)] = 1
    for row, (i, j) in enumerate(pairs, size):
        curvature[[row, i, j], i, j] = curvature[[row, i, j], j, i] = 0.5, -0.5, -0.5
    sides = (
        np.hstack([sign / 2 * np.eye(len(directions), size), curvature.reshape(-1, size * size)]) for sign in (1, -1)
    )
    return np.vstack([np.zeros(size), directions, -directions]).T, np.vstack([np.zeros(size + size * size), *sides])
