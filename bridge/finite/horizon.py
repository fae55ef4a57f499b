"""Finite horizons: the core's backward recursion on tables, with the rounding that it gathers."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bridge.core.arrays import Floats, Indices, on_host
from bridge.core.errors import ModelError
from bridge.core.iteration import backward_recursion
from bridge.core.monitor import Monitor
from bridge.finite.bellman import SAFETY
from bridge.finite.devices import sweepers_on
from bridge.finite.host import HostSweeper
from bridge.finite.mdp import MDP, MOST_DENSE_ENTRIES
from bridge.finite.policies import follow, read_schedule
from bridge.finite.results import Evaluation, Solution
from bridge.finite.sweeper import Sweeper


class ToGo(NamedTuple):
    """A value-to-go, its error, and the most that the greedy policy has lost on the way."""

    value: Floats
    error: float
    policy_loss: float


class Stage(NamedTuple):
    image: ToGo
    policy: Indices
    error: float
    settled: bool = False


class StageBellman:
    def __init__(self, sweeper: Sweeper) -> None:
        self._sweeper = sweeper

    def backup(self, value: ToGo) -> Stage:
        sweep, discount = self._sweeper.sweep(self._sweeper.place(value.value)), self._sweeper.discount
        error = (sweep.rounding + discount * value.error) * SAFETY
        loss = (2 * (sweep.rounding + sweep.tie) + discount * value.policy_loss) * SAFETY
        return Stage(ToGo(sweep.image, error, loss), sweep.policy, error)


def solve_horizon(mdp: MDP, monitor: Monitor, device: str = "cpu") -> Solution:
    with sweepers_on(device) as sweeper_type:
        operator = StageBellman(sweeper_type(mdp.table, mdp.discount))
        value, policy, error, loss = _recurse(mdp, lambda _: operator, monitor, with_policy=True)
    return monitor.accept(Solution(mdp, value, error, monitor.method, monitor.history, policy, loss), error)


def evaluate_horizon(mdp: MDP, policy: Any, monitor: Monitor) -> Evaluation:
    schedule = read_schedule(mdp, policy)

    @lru_cache(maxsize=1)
    def operator(time: int) -> StageBellman:
        return StageBellman(HostSweeper(follow(mdp.table, schedule[time]), mdp.discount))

    value, _, error, _ = _recurse(mdp, lambda time: operator(0 if schedule[time] is schedule[0] else time), monitor)
    return monitor.accept(Evaluation(mdp, value, error, monitor.method, monitor.history), error)


def _recurse(
    mdp: MDP, operator_at: Callable[[int], StageBellman], monitor: Monitor, with_policy: bool = False
) -> tuple[Floats, Indices, float, float]:
    assert mdp.horizon is not None
    assert mdp.terminal is not None
    if mdp.horizon * mdp.n_states > MOST_DENSE_ENTRIES:
        raise ModelError(
            f"{mdp.horizon:,} steps of {mdp.n_states:,} states are more than the {MOST_DENSE_ENTRIES:,} values "
            "that a result may hold. Shorten the horizon, or use a discount instead."
        )
    value = np.empty((mdp.horizon + 1, mdp.n_states))
    policy = np.empty((mdp.horizon * with_policy, mdp.n_states), np.intp)
    value[-1], error, loss = mdp.terminal, 0.0, 0.0
    for time, stage in backward_recursion(operator_at, ToGo(mdp.signed(mdp.terminal), 0, 0), mdp.horizon, monitor):
        value[time] = mdp.signed(on_host(stage.image.value))
        if with_policy:
            policy[time] = mdp.actions_of(stage.policy)
        error, loss = max(error, stage.error), max(loss, stage.image.policy_loss)
    return value, policy, error, loss
