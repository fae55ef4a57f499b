"""Real-time dynamic programming: bounds at the initial states, from the states that matter to them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats, Indices, as_count
from bridge.core.errors import ModelError
from bridge.core.iteration import value_iteration
from bridge.core.monitor import Monitor
from bridge.finite.bellman import DEFAULT_RELATIVE_TOLERANCE, SAFETY
from bridge.finite.graph import Graph
from bridge.finite.kernels.asynchronous import run_trials
from bridge.finite.mdp import MDP
from bridge.finite.results import BracketedSolution
from bridge.finite.sweeper import require_representable
from bridge.finite.table import Table
from bridge.finite.undiscounted.shortest_path import Answer, residual_of, solve_within
from bridge.finite.undiscounted.solvers import naming_cycles, payoff_scale
from bridge.finite.undiscounted.total import Reduction

ENTRIES_PER_BATCH = 200_000
UNDERFLOW = 1e-290  # where rounding stops being relative


class Bracket(NamedTuple):
    """Bounds on every value, and a policy that is worth at least the lower one."""

    lower: Floats
    upper: Floats
    policy: Indices


class Batch(NamedTuple):
    image: Bracket
    error: float
    settled: bool


class Trials:
    """An operator whose backup is a batch of trials. It works in place, since most states are never touched."""

    def __init__(self, table: Table, discount: float, origins: Indices, tol: float | None, seed: int) -> None:
        self._table, self._discount, self._origins, self._tol = table, discount, origins.astype(np.uint32), tol
        self._random, self._steps = (
            np.random.default_rng(seed),
            1 + ENTRIES_PER_BATCH * table.n_states // table.n_transitions,
        )
        self._idle = 0

    def backup(self, value: Bracket) -> Batch:
        table, origins = self._table, self._origins
        # Rounding is taken pair by pair, so that a penalty far from the best path does not hold the bounds apart.
        rounding = 1.01 * ROUNDOFF * (2 * table.width + 18), table.reward_error + 1e-300
        enough = 1.9 * self._measure(value)[1]
        work = self._random.random(self._steps), np.empty(self._steps, np.uint32)
        arguments = *table.structure, table.reward, self._discount, origins, *value, *rounding, enough, *work
        self._idle = 0 if run_trials(*arguments) else self._idle + 1
        error, tolerance = self._measure(value)
        return Batch(value, error, error <= tolerance or self._idle > 20)

    def _measure(self, value: Bracket) -> tuple[float, float]:
        lower, upper = value.lower[self._origins], value.upper[self._origins]
        size = max(float(lower.max()), -float(upper.min()), 0.0)
        error = float((upper - lower + 2 * ROUNDOFF * (abs(lower) + abs(upper))).max()) / 2 * SAFETY
        return error, self._tol or max(DEFAULT_RELATIVE_TOLERANCE * size, UNDERFLOW)


def solve_by_trials(mdp: MDP, monitor: Monitor, seed: int = 0) -> BracketedSolution:
    if mdp.initial is None:
        raise ModelError("Method 'rtdp' works from the initial states. Build the MDP with initial=.")
    origins: Indices = np.flatnonzero(mdp.initial)
    table, start, origins, lift = _discounted(mdp, origins) if mdp.discount < 1 else _until_goal(mdp, origins, monitor)

    def present(batch: Batch) -> BracketedSolution:
        low, high = (lift(Answer(side, batch.image.policy, 0.0, 0.0)) for side in batch.image[:2])
        lower, upper = map(mdp.signed, (low.value, high.value)[:: int(mdp.sign)])
        common = mdp, (lower + upper) / 2, batch.error, monitor.method, monitor.history
        return BracketedSolution(*common, mdp.actions_of(low.policy), 2 * batch.error, lower, upper)

    monitor.present = present
    require_representable(float(max(abs(start.lower).max(), abs(start.upper).max())))
    trials = Trials(table, mdp.discount, origins, monitor.settings.tol, as_count(seed, "seed"))
    batch = value_iteration(trials, start, monitor)
    size = float(abs(batch.image.lower[origins] + batch.image.upper[origins]).max()) / 2
    if monitor.settings.tol is None and batch.error > max(1e-6 * size, 1e-6 * payoff_scale(mdp), UNDERFLOW):
        monitor.fail("its bounds stopped moving", "Use method='auto'.")
    return monitor.accept(present(batch), batch.error)


Setup = tuple[Table, Bracket, Indices, Callable[[Answer], Any]]


def _discounted(mdp: MDP, origins: Indices) -> Setup:
    """No state does better than the best reward for ever, nor worse than by always taking its own best."""
    table = mdp.table
    best, policy = table.best_of(table.reward)
    slack = 8 * ROUNDOFF * float(abs(best).max()) + table.reward_error
    lower, upper = (np.full(len(best), end / (1 - mdp.discount)) for end in (best.min() - slack, best.max() + slack))
    lower[mdp.goal_indices] = upper[mdp.goal_indices] = 0
    return table, Bracket(lower, upper, policy), origins, lambda answer: answer


def _until_goal(mdp: MDP, origins: Indices, monitor: Monitor) -> Setup:
    """Nothing is worth more than 0, and the lower bound is the value of heading straight for a goal."""
    if mdp.table.reward.max() > 0:
        raise ModelError("With no discount, method 'rtdp' needs costs of at least 0, or rewards of at most 0.")
    with naming_cycles(mdp, mdp.table):
        reduction = Reduction(Graph(mdp.table), mdp.goal_indices if len(mdp.goal_indices) else None, monitor)
    table, terminal = reduction.table, reduction.terminal
    _, policy = reduction.reduced.paths(np.flatnonzero(terminal), np.ones(table.n_pairs, bool), table.reward)
    # With a margin off every step, a solution to within that margin is one that the policy's backup raises.
    chain, margin = table.chain(policy), -1e-3 * float(table.reward[policy].min())
    direct = solve_within(replace(chain, reward=chain.reward - margin * ~terminal), terminal, margin, monitor)
    if direct is None or residual_of(direct) > margin:
        monitor.fail("it found no first lower bound", "Use method='auto'.")
    origins = origins if reduction.quotient is None else reduction.quotient.node[origins]
    return table, Bracket(direct.source, np.zeros(table.n_states), policy), origins, reduction.lift
