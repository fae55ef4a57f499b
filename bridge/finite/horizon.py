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


def solve_horizon(mdp: MDP, monitor: Monitor, keep: str = "all", device: str = "cpu") -> Solution:
    with sweepers_on(device) as sweeper_type:
        operator = lru_cache(maxsize=1)(lambda stage: StageBellman(sweeper_type(stage.table, mdp.discount)))
        value, policy, error, loss = _recurse(mdp, lambda time: operator(mdp.at(time)), monitor, keep, True)
    return monitor.accept(Solution(mdp, value, error, monitor.method, monitor.history, policy, loss), error)


def evaluate_horizon(mdp: MDP, policy: Any, monitor: Monitor, keep: str = "all") -> Evaluation:
    policy_at = read_schedule(mdp, policy)
    last: list[Any] = [None, None]

    def operator_at(time: int) -> StageBellman:
        if (chosen := policy_at(time)) is not last[0]:
            last[:] = chosen, StageBellman(HostSweeper(follow(mdp.at(time).table, chosen), mdp.discount))
        return last[1]

    value, _, error, _ = _recurse(mdp, operator_at, monitor, keep, False)
    return monitor.accept(Evaluation(mdp, value, error, monitor.method, monitor.history), error)


def _recurse(
    mdp: MDP, operator_at: Callable[[int], StageBellman], monitor: Monitor, keep: str, with_policy: bool
) -> tuple[Floats, Indices, float, float]:
    assert mdp.horizon is not None
    assert mdp.terminal is not None
    if keep not in ("all", "first"):
        raise ModelError(f"keep must be 'all' or 'first', but is {keep!r}.")
    steps = mdp.horizon if keep == "all" else min(mdp.horizon, 1)
    if steps * mdp.n_states > MOST_DENSE_ENTRIES:
        raise ModelError(
            f"{mdp.horizon:,} steps of {mdp.n_states:,} states are more than the {MOST_DENSE_ENTRIES:,} values "
            "that a result may hold. Pass keep='first' for the first step's alone."
        )
    value, policy = np.empty((steps + 1, mdp.n_states)), np.empty((steps * with_policy, mdp.n_states), np.int32)
    value[-1], error, loss = mdp.terminal, 0.0, 0.0
    for time, stage in backward_recursion(operator_at, ToGo(mdp.signed(mdp.terminal), 0, 0), mdp.horizon, monitor):
        if time < len(value):
            mdp.signed(on_host(stage.image.value), out=value[time])
        if time < len(policy):
            mdp.at(time).actions_of(stage.policy, out=policy[time])
        error, loss = max(error, stage.error), max(loss, stage.image.policy_loss)
    return value, policy, error, loss
