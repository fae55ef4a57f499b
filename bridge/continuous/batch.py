"""Many runs of a plant at once, with common noise."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from bridge.continuous.agents import Lottery, as_agent
from bridge.continuous.calling import Batched
from bridge.continuous.grid.controller import GridController
from bridge.continuous.model import Model
from bridge.continuous.mpc.controller import MPC
from bridge.continuous.worlds import DIVERGED, LinearWorld
from bridge.core.arrays import Flags, Floats
from bridge.core.errors import ConvergenceError, EdgeWarning, NoSolutionError
from bridge.core.quiet import quietly
from bridge.core.rollout import Agent, roll_out, with_time
from bridge.linear.controllers import LinearController
from bridge.linear.estimation import LQGController
from bridge.linear.reading import read_vector, whole_steps
from bridge.linear.signals import is_system
from bridge.linear.stage import square_root

NEGLIGIBLE = 1e-9  # of a total

# From columns of states, the step's number and which runs they are: columns of inputs.
BatchAgent = Callable[[Floats, int, Flags], Floats]


class Runs(NamedTuple):
    """``states`` is (steps + 1, n, k), ``inputs`` (steps, m, k), and ``costs`` and ``active`` (steps, k).

    ``totals`` has any terminal cost, and is infinite for a run that diverged or whose controller gave no input.
    """

    states: Floats
    inputs: Floats
    costs: Floats
    active: Flags
    totals: Floats
    ended: Flags
    weights: Floats  # the discount at each time


class BatchWorld:
    """A run that has ended or failed stays where it is, at no cost."""

    def __init__(self, model: Model, step: float, count: int, seed: int) -> None:
        plant, self.model, self.step, self.random = model.plant, model, step, np.random.default_rng(seed)
        self.discount, self.substeps = model.discount_over(step), 1
        self.horizon = (
            plant.horizon if plant.dt or not plant.horizon else whole_steps(plant.horizon, step, "The horizon")
        )
        self.linear = None if plant.lq is None else LinearWorld(plant.lq, step, self.random)
        noise = plant.noise if self.linear is None or plant.noise is None else self.linear.lq.noise
        self.spread = None if noise is None else square_root(noise * (1 if plant.dt or self.linear else step))
        self.going, self.failed, self.ending = np.ones(count, bool), np.zeros(count, bool), np.zeros(count)
        self.history: list[Flags] = []

    def advance(self, state: Floats, chosen: Floats, step: int) -> tuple[Floats, Floats, Floats]:
        model, going = self.model, self.going
        inputs, cost, following = np.zeros((model.m, len(going))), np.zeros(len(going)), state.copy()
        inputs[:, going] = model.admitted(chosen)
        going = going & ~np.isnan(inputs).any(axis=0)
        x, u = model.wrap(state[:, going]), inputs[:, going]
        if self.linear is not None:
            following[:, going], cost[going] = self.linear.expected(x, u, step)
        else:
            if step % 50 == 0 and x.size:
                allowed = 1e-7 * np.maximum(abs(x).max(axis=1), 1e-3 * abs(x).max())
                self.substeps = max(self.substeps, model.enough_substeps(x[:, :64], u[:, :64], self.step, allowed))
            following[:, going], cost[going], _ = model.step(x, u, self.step, self.substeps)
        following[:, going] += state[:, going] - x
        if self.spread is not None:
            following += going * (self.spread @ self.random.normal(size=state.shape))
        lost = self.going & ~(going & (abs(following).max(axis=0) < DIVERGED) & (cost < np.inf))
        self.history.append(self.going)
        self.failed, self.going, following[:, lost], cost[lost] = (
            self.failed | lost,
            self.going & ~lost,
            state[:, lost],
            0,
        )
        return following, inputs, cost

    def final_cost(self, state: Floats, step: int) -> float | None:
        state = self.model.wrap(state)
        ends = self.going & (self.model.in_goal(state) | (step == self.horizon))
        if ends.any():
            self.ending[ends] = self.discount**step * self.model.terminal(state[:, ends])
            self.going = self.going & ~ends
        return None if self.going.any() else 0.0


def run_batch(model: Model, agent: BatchAgent, starts: Floats, steps: int, step: float, seed: int) -> Runs:
    """``starts`` has a column for each run."""
    world = BatchWorld(model, step, starts.shape[1], seed)
    with np.errstate(all="ignore"), quietly(EdgeWarning):
        run = roll_out(world, lambda x, index: agent(x[:, world.going], index, world.going), starts, steps)
    count, shape = len(run.costs), starts.shape[1:]
    inputs, costs, active = (
        run.inputs.reshape(count, model.m, *shape),
        run.costs.reshape(count, *shape),
        np.array(world.history, bool),
    )
    totals = np.where(world.failed, math.inf, run.cost + world.ending)
    weights = world.discount ** np.arange(count + 1.0)
    return Runs(run.states, inputs, costs, active.reshape(count, *shape), totals, ~world.going & ~world.failed, weights)


def run_finely(model: Model, agent: BatchAgent, starts: Floats, steps: int, step: float, seed: int, split: int) -> Runs:
    """`run_batch` with each step made of ``split`` shorter ones, for which the agent is asked."""
    runs = run_batch(model, agent, starts, steps * split, step / split, seed)
    if split == 1 or not len(runs.costs):
        return runs
    marks = np.append(np.arange(0, len(runs.costs), split), len(runs.costs))
    within = runs.weights[np.arange(len(runs.costs)) % split, None]
    costs, firsts = np.add.reduceat(runs.costs * within, marks[:-1]), marks[:-1]
    return Runs(
        runs.states[marks],
        runs.inputs[firsts],
        costs,
        runs.active[firsts],
        runs.totals,
        runs.ended,
        runs.weights[marks],
    )


def holding(agent: BatchAgent, split: int, size: int) -> BatchAgent:
    """One that acts only in the first of each ``split`` steps."""
    held = np.empty((size, 0))

    def ask(x: Floats, index: int, going: Flags) -> Floats:
        nonlocal held
        if index % split == 0:
            held = np.empty((size, len(going)))
            held[:, going] = agent(x, index // split, going)
        return held[:, going]

    return ask


def what_remains(costs: Floats) -> float:
    """The sum of a series of discounted costs beyond its end, if it goes on falling as it did over its last quarter."""
    count = max(1, len(costs) // 8)
    before, last = costs[-2 * count : -count].sum(), costs[-count:].sum()
    if last <= NEGLIGIBLE * costs.sum():
        return float(last)
    return float(last**2 / (before - last)) if last < before else math.inf


def agent_of(controller: Any, model: Model, step: float, seed: int = 0) -> BatchAgent:
    """A controller with no memory is asked about all runs at once. One with memory has a copy for each run."""
    plant, own = model.plant, getattr(controller, "lq", None) if isinstance(controller, LinearController) else None
    period, now = 1 if plant.dt or (own is not None and own.dt) else step, 0.0
    if isinstance(controller, LinearController):

        def law(x: Floats, index: int, _: Flags) -> Floats:
            K, feedforward = controller.law(index * period)
            return feedforward[:, None] - K @ x

        return law
    has_memory = (
        hasattr(controller, "reset") or is_system(controller) or isinstance(controller, LQGController | Lottery | MPC)
    )
    if has_memory:
        return _one_by_one(controller, model, step, seed)
    function = with_time(controller)
    batched = Batched(lambda x: function(x, now), "The controller", model.m, wary=True)

    def ask(x: Floats, index: int, _: Flags) -> Floats:
        nonlocal now
        now = index * period
        try:
            return controller.many(x.T, now).T if isinstance(controller, GridController) else batched.unchecked(x)
        except NoSolutionError:
            return np.column_stack([_or_nothing(function, state, now, model.m) for state in x.T])

    return ask


def _one_by_one(controller: Any, model: Model, step: float, seed: int) -> BatchAgent:
    agents: list[Agent] = []

    def ask(x: Floats, index: int, going: Flags) -> Floats:
        for random in np.random.default_rng([seed, 1]).spawn(len(going) * (not agents)):
            own = (
                controller.controllers[random.choice(len(controller.chances), p=controller.chances)]
                if isinstance(controller, Lottery)
                else controller
            )
            own = deepcopy(own) if hasattr(own, "reset") else own
            agents.append(as_agent(own, model.plant, None if model.plant.dt else step, None, random))
        return np.column_stack(
            [
                _or_nothing(agents[run], state, index, model.m)
                for run, state in zip(np.flatnonzero(going), x.T, strict=True)
            ]
        )

    return ask


def _or_nothing(function: Callable[..., Any], x: Floats, t: float, size: int) -> Floats:
    try:
        return read_vector(function(x.copy(), t), "The controller's input", size)
    except (NoSolutionError, ConvergenceError):
        return np.full(size, np.nan)
