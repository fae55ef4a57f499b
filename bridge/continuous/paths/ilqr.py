"""iLQR and DDP: policy iteration on the neighbourhood of one path."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bridge.continuous.derivatives import Expansion
from bridge.continuous.paths.kernels import boxed_gain, local_stage
from bridge.continuous.paths.shooting import Path, Shooting
from bridge.core.arrays import Floats
from bridge.core.iteration import backward_recursion, value_iteration
from bridge.core.monitor import Monitor
from bridge.linear.affine import with_constant
from bridge.linear.kernels.stage import carry_back, in_input

TOLERANCE = 1e-10  # the share of the cost that may still be gained
SLOW, PATIENCE = 1e-3, 8  # after so many steps that each gain so little of the cost, iLQR goes on as DDP
LEAST_DAMPING, MOST_DAMPING = 1e-6, 1e12
STEP_LENGTHS: tuple[Floats, ...] = (
    0.5 ** np.arange(2.0),
    0.5 ** np.arange(2.0, 12),
)  # the second lot only if the first fails
MOST_PENALTIES, VIOLATION = 25, 1e-8


class NotConvex(Exception):
    """A stage has no minimum at this damping."""


class StageBackup(NamedTuple):
    image: Floats
    gain: Floats
    error: float = 0.0
    settled: bool = False


class LocalStage(NamedTuple):
    """One step of the problem about a path. With ``second_order`` the dynamics' curvature counts, which is DDP."""

    slope: Floats
    curvature: Floats
    damping: Floats
    room: tuple[Floats, Floats]
    discount: float
    second_order: bool

    def backup(self, value: Floats) -> StageBackup:
        costate = 2 * self.discount * self.second_order * value[-1, :-1]
        stage = local_stage(self.slope, self.curvature, 0 * costate, costate, self.damping)
        K, is_convex = boxed_gain(*in_input(*stage, False, self.discount, value), *self.room)
        if not is_convex:
            raise NotConvex
        return StageBackup(carry_back(*stage, self.discount, value, K), K)


class Penalty(NamedTuple):
    """The augmented Lagrangian of the state bounds, from step 1. Multipliers are positive at an upper bound."""

    lower: Floats
    upper: Floats
    multipliers: Floats
    stiffness: Floats

    def forces(self, states: Floats) -> Floats:
        pushed = states[1:] + self.multipliers / self.stiffness
        return self.stiffness * (pushed - pushed.clip(self.lower, self.upper))

    def cost(self, states: Floats, weights: Floats) -> float:
        return float(weights[1:] @ (self.forces(states) ** 2 / self.stiffness).sum(axis=1)) / 2


class Iterate(NamedTuple):
    """A path, with the feedback about it and its costates. ``error`` is what one more step expects to gain."""

    image: Path
    gains: Floats
    costates: Floats
    error: float
    settled: bool
    converged: bool


class PathOperator:
    """A backward pass about a path, and a search along its change. Damping adapts as in Levenberg's method."""

    def __init__(self, shooting: Shooting, second_order: bool, penalty: Penalty, monitor: Monitor) -> None:
        self.shooting, self.second_order, self.penalty, self.monitor = shooting, second_order, penalty, monitor
        self.damping, self.slow_steps = 0.0, 0

    def backup(self, path: Path) -> Iterate:
        sizes = self.shooting.sizes(path.states, path.inputs)
        stages, ending = self._expanded(path, sizes)
        scale = float(abs(stages.value[:, -1]) @ self.shooting.weights[:-1] + abs(ending.value)) or 1e-300
        unit, merit = scale / len(path.inputs) / sizes[len(path.states.T) :] ** 2, self._merit(path)
        enough, gains = (
            self.monitor.settings.tol or TOLERANCE * scale,
            np.zeros((*path.inputs.shape, len(ending.slope) + 1)),
        )
        costates, expected = np.full(path.states.shape, np.nan), np.inf
        while self.damping <= MOST_DAMPING:
            try:
                gains, costates, expected = self._backward(path, stages, ending, self.damping * unit)
            except NotConvex:
                self.damping = max(10 * self.damping, LEAST_DAMPING)
                continue
            if expected * (1 + self.damping) <= enough:
                return Iterate(path, gains[..., :-1], costates, expected, True, True)
            for lengths in STEP_LENGTHS:
                trials = self.shooting.follow(path.states[0], _law(path, gains, lengths), len(lengths))
                best = min(trials, key=self._merit)
                if merit - self._merit(best) > 1e-3 * lengths[-1] * expected:
                    self.slow_steps += merit - self._merit(best) < SLOW * scale
                    self.second_order |= self.slow_steps > PATIENCE
                    self.damping *= 0.2 if lengths[0] == 1 else 1
                    self.damping *= self.damping >= LEAST_DAMPING
                    return Iterate(best, gains[..., :-1], costates, expected, False, False)
            if expected * (1 + self.damping) <= 1e3 * TOLERANCE * scale:  # the differences' own error is what is left
                return Iterate(path, gains[..., :-1], costates, expected, True, self.monitor.settings.tol is None)
            self.damping = max(10 * self.damping, LEAST_DAMPING)
        return Iterate(path, gains[..., :-1], costates, expected, True, False)

    def _merit(self, path: Path) -> float:
        return path.cost + self.penalty.cost(path.states, self.shooting.weights) if path.cost < np.inf else np.inf

    def _expanded(self, path: Path, sizes: Floats) -> tuple[Expansion, Expansion]:
        stages, ending = self.shooting.expand(path.states, path.inputs, sizes)
        if not np.isfinite(stages.curvature.sum() + ending.curvature.sum()):
            raise self.shooting.explain(path.states, path.inputs)
        forces, n = self.penalty.forces(path.states), len(ending.slope)
        bends = np.eye(n) * (self.penalty.stiffness * (forces != 0))[:, None, :]
        stages.slope[1:, -1, :n] += forces[:-1]
        stages.curvature[1:, -1, :n, :n] += bends[:-1]
        return stages, Expansion(ending.value, ending.slope + forces[-1], ending.curvature + bends[-1])

    def _backward(
        self, path: Path, stages: Expansion, ending: Expansion, damping: Floats
    ) -> tuple[Floats, Floats, float]:
        lower, upper = (side - path.inputs for side in self.shooting.model.inputs)
        form = with_constant(ending.curvature / 2, ending.slope / 2)
        gains, costates = np.empty((*path.inputs.shape, len(form))), np.tile(ending.slope, (len(path.states), 1))

        def stage_at(t: int) -> LocalStage:
            room = lower[t], upper[t]
            return LocalStage(
                stages.slope[t], stages.curvature[t], damping, room, self.shooting.discount, self.second_order
            )

        for t, (form, gains[t], _, _) in backward_recursion(stage_at, form, len(gains), self.monitor.aside()):  # noqa: B020
            costates[t] = 2 * form[-1, :-1]
        return gains, costates, abs(float(form[-1, -1]))


def optimise(shooting: Shooting, path: Path, second_order: bool, monitor: Monitor) -> Iterate:
    """Improve a path until it is a local optimum within the state bounds, and integrated finely enough."""
    states = shooting.model.states
    sizes = shooting.sizes(path.states, path.inputs)[: shooting.model.n]
    stiffness = (
        (abs(path.cost) or 1.0) / len(path.inputs) / np.minimum(sizes, states.upper - states.lower).clip(1e-150) ** 2
    )
    penalty, last = Penalty(*states, np.zeros(path.states[1:].shape), stiffness), np.inf
    for _ in range(MOST_PENALTIES):
        result = value_iteration(PathOperator(shooting, second_order, penalty, monitor), path, monitor)
        path, forces = result.image, penalty.forces(result.image.states)
        if (substeps := shooting.substeps_for(path.states, path.inputs)) > shooting.substeps:
            shooting = shooting.with_substeps(substeps)
            path = shooting.follow(
                path.states[0], _law(path, np.pad(result.gains, ((0, 0), (0, 0), (0, 1))), np.ones(1))
            )[0]
            continue
        sizes = shooting.sizes(path.states, path.inputs)[: shooting.model.n]
        if (slip := float((abs(forces - penalty.multipliers) / penalty.stiffness / sizes).max())) <= 100 * VIOLATION:
            return result
        penalty, last = (
            penalty._replace(multipliers=forces, stiffness=penalty.stiffness * (10 if slip > last / 10 else 1)),
            slip,
        )
    return result._replace(converged=False)


def _law(path: Path, gains: Floats, lengths: Floats) -> Callable[[int, Floats], Floats]:
    def law(t: int, x: Floats) -> Floats:
        return path.inputs[t, :, None] - gains[t, :, -1:] * lengths - gains[t, :, :-1] @ (x - path.states[t, :, None])

    return law
