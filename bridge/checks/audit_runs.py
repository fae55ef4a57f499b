"""Auditing a controller on a plant, by runs that share their starts and their noise with a reference."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bridge.api.calls import solve
from bridge.checks.audit_results import Audit
from bridge.checks.references import MOST_TRACED, best_reference
from bridge.continuous.agents import Lottery, own_step
from bridge.continuous.batch import BatchAgent, Runs, agent_of, holding, run_finely, what_remains
from bridge.continuous.grid.results import GridSolution
from bridge.continuous.model import Model
from bridge.continuous.problem import ControlProblem
from bridge.core.arrays import Floats
from bridge.core.errors import ModelError, NoSolutionError
from bridge.core.quiet import quietly
from bridge.core.rollout import USUAL_STEPS

LONGEST = 16  # times the usual steps, while the tail still counts
SETTLED = 2e-3  # of the total: what more steps may still add
GROWTH = 1e3  # of a state's size, which is divergence if it is still rising
SPLITS = 4, 16, 64  # of a step
CONFIDENCE = 1.96


class Pairing:
    """One set of starts, with its reference. Each start is run ``repeats`` times."""

    def __init__(
        self,
        plant: ControlProblem,
        starts: Floats,
        step: float,
        steps: int | None,
        repeats: int,
        seed: int,
        solution: GridSolution | None,
    ) -> None:
        self.plant, self.model, self.starts, self.step, self.seed = plant, Model(plant, starts[0]), starts, step, seed
        self.steps, self.repeats, self.columns = steps, repeats, starts.T.repeat(repeats, axis=1)
        self.model.wrap = self.model.wrap if solution is None else solution.grid.wrapped
        self.reference = best_reference(plant, self.model, starts, step, solution)
        endless = plant.horizon is None and plant.goal is None and self.model.discount_over(step) == 1
        self.is_average = endless and self.model.is_noisy
        self._reference_totals: dict[tuple[int, int], Floats] = {}

    def audit_unheld(self, controller: Any) -> Audit:
        """Of a law in continuous time: its input is held for ever shorter times, until that no longer matters."""
        found = self.audit(controller)
        for split in SPLITS:
            last, found = found, self.audit(controller, split)
            change = 0.0 if found.regret == last.regret else abs(found.regret - last.regret) / 3
            enough = (
                0.01 * abs(found.regret)
                + 1e-5 * abs(found.reference_cost)
                + self.model.is_noisy * np.ptp(found.interval) / 2
            )
            if change <= enough < np.inf or (found.regret == np.inf == last.regret and split > SPLITS[0]):
                break
        change = 0.0 if found.regret == np.inf else 2 * change
        notes = (*found.notes, f"The input was held for {self.step / split:.2g} at a time.")
        return replace(found, interval=(found.interval[0] - change, found.interval[1] + change), notes=notes)

    def audit(self, controller: Any, split: int = 1) -> Audit:
        runs, steps, unseen = self._settled(
            partial(agent_of, controller, self.model, self.step / split, self.seed), split
        )
        growing = self._growing(runs)
        totals, tail = self._totals(runs)
        best = self._best_totals(steps, split)
        with np.errstate(invalid="ignore"):
            regrets = np.where(best < np.inf, totals - best, np.nan).reshape(len(self.starts), -1)
        return self._audit(runs, regrets, totals, best, float(tail.mean()), unseen, growing)

    def _settled(
        self, agent: Callable[[], BatchAgent], split: int, steps: int | None = None
    ) -> tuple[Runs, int, float]:
        """Runs that are long enough if any are, their steps, and what more steps would add to a run."""
        given = 10**9 if self.plant.horizon is not None else steps or self.steps
        steps = given or USUAL_STEPS * (5 if self.is_average else 1)
        while True:
            runs = run_finely(self.model, agent(), self.columns, steps, self.step, self.seed, split)
            unseen, size = self._unseen(runs)
            if unseen <= SETTLED * size or given or steps >= LONGEST * USUAL_STEPS:
                return runs, steps, unseen
            steps *= 4

    def _growing(self, runs: Runs) -> Any:
        sizes = abs(runs.states).max(axis=1)
        is_rising = sizes[-1 - len(sizes) // 8 :].max(axis=0) > 2 * sizes[: max(1, len(sizes) * 3 // 4)].max(axis=0)
        return (
            ~runs.ended & is_rising & (sizes[-1] > GROWTH * max(sizes[0].max(), sizes[: len(sizes) // 20 + 2].mean()))
        )

    def _lost(self, runs: Runs) -> Any:
        """A state may grow and yet cost a finite total, if the discount falls faster."""
        count, costs = max(1, len(runs.costs) // 8), abs(runs.costs) * runs.weights[:-1, None]
        is_fading = (costs[-count:].sum(axis=0) < costs[-2 * count : -count].sum(axis=0)) & (runs.weights[-1] < 1)
        return np.isinf(runs.totals) | (self._growing(runs) & ~is_fading)

    def _unseen(self, runs: Runs) -> tuple[float, float]:
        """And the size of a run's total. An average that still drifts, beyond its noise, may go anywhere."""
        kept = ~self._lost(runs)
        if not (going := kept & ~runs.ended).any() or not len(runs.costs):
            return 0.0, 0.0
        if self.is_average:
            earlier, later = (
                part.mean(axis=0)
                for part in np.split(runs.costs[:, going], [len(runs.costs) // 4, len(runs.costs) // 2])[1:]
            )
            drift = abs((later - earlier).mean()) - 3 * (later - earlier).std() / len(later) ** 0.5
            return 0.0 if drift <= SETTLED * abs(later).mean() else np.inf, 0.0
        costs = abs(runs.costs[:, kept]).mean(axis=1) * runs.weights[:-1]
        return 2 * what_remains(costs), float(costs.sum())

    def _totals(self, runs: Runs) -> tuple[Floats, Floats]:
        tail, lost = np.zeros(len(runs.totals)), self._lost(runs)
        if self.is_average:  # the first half is left out, since it remembers the start
            means = runs.costs[len(runs.costs) // 2 :].mean(axis=0) / (1 if self.plant.dt else self.step)
            return np.where(lost, np.inf, means), tail
        if (going := ~runs.ended & ~lost).any():
            with np.errstate(all="ignore"):
                tail[going] = runs.weights[-1] * self.reference.value(runs.states[-1][:, going], len(runs.costs))
        # A state that has broken the constraints may have no value, which is reported as a violation instead.
        tail[np.isinf(tail) & (self._excess(runs) > 0)] = 0
        return np.where(lost, np.inf, runs.totals + tail), np.where(np.isfinite(tail), tail, 0)

    @cached_property
    def _start_values(self) -> Floats:
        return self.reference.value(self.starts.T, 0).repeat(self.repeats)

    def _best_totals(self, steps: int, split: int) -> Floats:
        """With noise, the reference takes the same steps as the controller, so as to meet the same noise."""
        if self.reference.controller is None:
            return self._start_values
        key = steps, split = (steps, split) if self.model.is_noisy else (self.steps or USUAL_STEPS, 1)
        if key not in self._reference_totals:
            agent = holding(agent_of(self.reference.controller, self.model, self.step), split, self.model.m)
            self._reference_totals[key] = self._totals(self._settled(lambda: agent, split, steps)[0])[0]
        return self._reference_totals[key]

    def _excess(self, runs: Runs) -> Floats:
        states, (lower, upper) = runs.states[1:], (side[:, None] for side in self.model.states)
        excess = np.maximum(states - upper, lower - states).max(axis=(0, 1), initial=0)
        excess[excess <= 1e-6 * abs(runs.states).max(axis=(0, 1))] = 0
        if self.plant.obstacles is not None and len(states):
            excess[
                self.model.in_obstacle(self.model.wrap(np.concatenate(list(states), axis=1)))
                .reshape(len(states), -1)
                .any(axis=0)
            ] = np.inf
        return excess

    def _audit(
        self, runs: Runs, regrets: Floats, totals: Floats, best: Floats, tail: float, unseen: float, growing: Any
    ) -> Audit:
        by_start, reference, notes = regrets.mean(axis=1), self.reference, []
        if not (usable := ~np.isnan(by_start)).any():
            raise NoSolutionError(
                "From none of the starts can any controller keep the constraints. Choose other starts."
            )
        if not usable.all():
            notes.append(f"{np.count_nonzero(~usable)} starts are left out, since even the reference fails from them.")
        regret, runs_used, error = (
            float(by_start[usable].mean()),
            usable.repeat(self.repeats),
            float(reference.error[usable].mean()),
        )
        spread = 0.0
        if self.repeats > 1 and regret < np.inf:
            spread = CONFIDENCE * float(np.sqrt(regrets[usable].var(axis=1, ddof=1).mean() / regrets[usable].size))
        if unseen == np.inf and regret < np.inf:
            notes.append(f"The cost was still growing after {len(runs.costs):,} steps, so the regret is at least this.")
        if math.isinf(error):
            notes.append("Some starts are spoiled by the edge of the grid, or are barely feasible. Use a larger box.")
        excess, interval = (
            self._excess(runs),
            (regret - spread - error, regret + spread + error + unseen + abs(tail))
            if regret < np.inf
            else (regret, regret),
        )
        means = float(totals[runs_used].mean()), float(best[runs_used].mean())
        return Audit(
            repr(self.plant),
            regret,
            interval,
            *means,
            reference.name,
            error,
            self.starts,
            by_start,
            tail=tail,
            violation=float(excess.max()),
            violated=float((excess > 0).mean()),
            diverged=float((np.isinf(totals) | growing)[runs_used].mean()),
            notes=tuple(notes),
            along_the_way=lambda: self._advantages(runs, runs_used & np.isfinite(totals)),
        )

    def _advantages(self, runs: Runs, usable: Any) -> Floats:
        chosen = np.flatnonzero(usable)
        chosen = chosen if self.reference.is_cheap else chosen[:: len(chosen) // MOST_TRACED + 1]
        steps = len(runs.costs) if self.reference.is_cheap else min(len(runs.costs), USUAL_STEPS)
        if not len(chosen):
            return np.zeros(0)
        with np.errstate(all="ignore"), quietly():
            values = (
                np.array([self.reference.value(runs.states[t][:, chosen], t) for t in range(steps + 1)])
                * runs.weights[: steps + 1, None]
            )
            added = (runs.costs[:steps, chosen] * runs.weights[:steps, None] + np.diff(values, axis=0)) * runs.active[
                :steps, chosen
            ]
        return np.where(np.isfinite(added), added, 0).mean(axis=1)


def shared_step(plant: ControlProblem, controllers: list[Any], solution: GridSolution | None) -> float:
    """In continuous time, the period of the controllers that have one, or else the grid's, or one
    that suits the LQR.
    """
    periods = {own_step(each.controllers[0] if isinstance(each, Lottery) else each) for each in controllers} - {None}
    if len(periods) > 1:
        raise ModelError(f"The controllers have different periods, {periods}. Pass step=, or audit them one by one.")
    if periods:
        return periods.pop() or 0.0
    if solution is not None:
        return solution.controller.step
    if plant.lq is None:
        raise ModelError("step is required when dt=0: give the time for which each input is held.")
    fine = 0.05 / (abs(solve(plant.lq.replace(horizon=None)).poles).max() or 1.0)
    return fine if plant.horizon is None else plant.horizon / math.ceil(plant.horizon / fine)
