"""Central differences of a function that takes many points at once."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from bridge.core.arrays import Floats, Indices

LADDER = 4.0 ** -np.arange(-2, 16)  # steps to try, as shares of a variable's size
TINY = 1e-4
MOST_AT_ONCE = 10**7  # numbers in one call of the function


class Expansion(NamedTuple):
    """For each point and output: (k, o), (k, o, d) and (k, o, d, d)."""

    value: Floats
    slope: Floats
    curvature: Floats


def expand(function: Callable[[Floats], Floats], points: Floats, steps: Floats) -> Expansion:
    """``points`` is (k, d), and ``steps`` broadcasts to it. The function maps columns to columns."""
    (count, size), (offsets, places, weights) = points.shape, _stencil(points.shape[1])
    probes = points.T[:, :, None] + np.atleast_2d(steps).T[:, :, None] * offsets[:, None, :]
    outputs = function(probes.reshape(size, -1)).reshape(-1, count, offsets.shape[1]).swapaxes(0, 1)
    changes, steps = outputs[..., 1:] - outputs[..., :1], steps.reshape(-1, 1, size)
    ahead, behind = changes[..., : (half := changes.shape[-1] // 2)], changes[..., half:]
    bends = ahead + behind
    curvature = bends.take(places, axis=-1) - (bends[..., :size, None] + bends[..., None, :size])
    curvature *= weights / (steps[..., None] * steps[..., None, :])
    return Expansion(outputs[..., 0].copy(), (ahead[..., :size] - behind[..., :size]) / (2 * steps), curvature)


def expand_closely(function: Callable[[Floats], Floats], point: Floats, sizes: Floats | None = None) -> Expansion:
    """At one point, whatever its scale. Each entry takes the step at which Richardson's extrapolation is steadiest."""
    if sizes is None:
        return _expand_unscaled(function, point)
    ladder, size = np.outer(LADDER, sizes), len(point)
    nudges = np.hstack([np.diag(steps) for steps in ladder])
    outputs = function(point[:, None] + np.hstack([np.zeros((size, 1)), nudges, -nudges]))
    value, (ahead, behind) = outputs[:, 0], outputs[:, 1:].reshape(-1, 2, *ladder.shape).transpose(1, 2, 0, 3)
    noise = 2e-16 * abs(value)
    slope = _steadiest((ahead - behind) / (2 * ladder[:, None]), noise[:, None] / ladder[:, None])
    noise = noise + 2e-16 * abs(slope) @ abs(point)
    groups = np.array_split(ladder, min(len(ladder), 1 + len(ladder) * size**3 // MOST_AT_ONCE))
    curvatures = (each for steps in groups for each in expand(function, point + 0 * steps, steps).curvature)
    roundings = (noise[:, None, None] / np.outer(steps, steps) for steps in ladder)
    return Expansion(value, slope, _steadiest(curvatures, roundings))


def _steadiest(estimates: Iterable[Floats], roundings: Iterable[Floats]) -> Floats:
    """Only three rungs are held at a time, since one can be large."""
    better = (fine + (fine - coarse) / 15 for coarse, fine in pairwise(estimates))
    changes = ((fine, abs(fine - coarse)) for coarse, fine in pairwise(better))
    best: Any = None
    least: Any = np.inf
    for ((estimate, before), (_, after)), rounding in zip(pairwise(changes), islice(roundings, 2, None), strict=False):
        doubt = np.maximum(before, after / 16) + rounding
        best, least = estimate if best is None else np.where(doubt < least, estimate, best), np.fmin(doubt, least)
    return best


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


@lru_cache(maxsize=8)
def _stencil(size: int) -> tuple[Floats, Indices, Floats]:
    """The offsets, (d, p); and for each entry of the curvature, its direction among them and its weight."""
    axes, (first, second) = np.eye(size), np.triu_indices(size, 1)
    directions, places = np.hstack([axes, axes[:, first] + axes[:, second]]), np.diag(np.arange(size))
    places[first, second] = places[second, first] = size + np.arange(len(first))
    return np.hstack([np.zeros((size, 1)), directions, -directions]), places, 0.5 - 1.5 * axes
