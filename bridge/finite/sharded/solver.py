"""Solving a `ShardedMDP`, by the very methods that solve a whole one."""

from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from bridge.core.arrays import Floats, Indices, as_number
from bridge.core.errors import BridgeError, ConvergenceError
from bridge.core.history import History
from bridge.core.monitor import Monitor
from bridge.core.threads import THREADS, at_most_threads
from bridge.finite.bellman import Certified
from bridge.finite.labels import Labels
from bridge.finite.options import read_per_state
from bridge.finite.refinement import Method, estimate, solve_to_tolerance
from bridge.finite.sharded.checkpoints import read_checkpoint, write_checkpoint
from bridge.finite.sharded.problem import ShardedMDP
from bridge.finite.sharded.ranks import together
from bridge.finite.sharded.sweeper import ShardSweeper

USUAL_CHECKPOINT_SECONDS = 10.0


@dataclass(frozen=True, eq=False, repr=False)
class ShardSolution:
    """The ``value`` and ``policy`` of this rank's ``states``. Both bounds are for the whole model."""

    states: range
    value: Floats
    policy: Indices
    error_bound: float
    policy_loss_bound: float
    method: str
    history: History

    @property
    def iterations(self) -> int:
        return self.history.last.iteration

    def __repr__(self) -> str:
        return (
            f"Solution for states {self.states.start:,} up to {self.states.stop:,}\nmethod {self.method!r}, "
            f"{self.history.summary}\nevery rank's value within {self.error_bound:.2g} (proved)"
        )


def solve_sharded(
    method: Method,
    shard: ShardedMDP,
    monitor: Monitor,
    warm_start: Any = None,
    checkpoint: Any = None,
    checkpoint_every: Any = None,
    **tuning: Any,
) -> ShardSolution:
    """A rank with no states only waits for the outcome."""
    with together(shard.comm):
        given = getattr(warm_start, "value", warm_start)
        start = (
            np.zeros(len(shard.states))
            if given is None
            else read_per_state(given, "warm_start", Labels("state", len(shard.states)))
        )
        seconds = (
            USUAL_CHECKPOINT_SECONDS if checkpoint_every is None else as_number(checkpoint_every, "checkpoint_every")
        )
        if checkpoint is not None:
            read_checkpoint(checkpoint, shard.states, shard.n_states, start)
    solution, failure = None, None
    try:
        with at_most_threads(THREADS // shard.neighbours):
            solution = (
                _solved(partial(method, **tuning), shard, monitor, start, checkpoint, seconds) if shard.states else None
            )
    except BridgeError as error:
        solution, failure = getattr(error, "best", None), error
    bare = solution and replace(solution, states=range(0), value=np.zeros(0), policy=np.zeros(0, np.intp))
    outcomes = shard.comm.allgather(
        (bare, failure and (type(failure), str(failure))) if shard.halo and not shard.halo.comm.rank else None
    )
    if not shard.states:
        bare, problem = next(filter(None, outcomes))
        solution = bare and replace(bare, states=shard.states)
        failure = problem and problem[0](problem[1], *[solution] * issubclass(problem[0], ConvergenceError))
    if failure is not None:
        raise failure
    assert solution is not None
    return solution


def _solved(
    method: Method, shard: ShardedMDP, monitor: Monitor, start: Floats, folder: Any, seconds: float
) -> ShardSolution:
    assert shard.halo is not None
    assert shard.table is not None
    halo, size, sign, written = shard.halo, len(shard.states), 1 if shard.sense == "reward" else -1, perf_counter()

    def present(backup: Certified) -> ShardSolution:
        pairs = backup.sweep.policy[:size].astype(np.intp)
        policy = (pairs if shard.keys is None else shard.keys[pairs]) % shard.n_actions
        value = sign * estimate(backup)[:size] + 0.0
        return ShardSolution(
            shard.states, value, policy, backup.error, backup.policy_loss, monitor.method, monitor.history
        )

    def store(backup: Certified) -> None:
        nonlocal written
        with together(halo.comm):
            write_checkpoint(folder, shard.states, shard.n_states, present(backup).value)
        written = perf_counter()

    def watch(backup: Certified) -> None:
        record(backup)
        if halo.maxima(perf_counter() - written)[0] >= seconds:
            store(backup)

    monitor.present, record, is_late = present, monitor.record, monitor.out_of_time
    if monitor.settings.time_limit is not None:  # clocks differ, and ranks must stop together
        monitor.out_of_time = lambda: bool(halo.maxima(is_late())[0])  # type: ignore[method-assign]
    if folder is not None:
        monitor.record = watch  # type: ignore[assignment, method-assign]
    sweeper = ShardSweeper(shard.table, shard.discount, None, halo)
    try:
        backup = solve_to_tolerance(sweeper, method, np.pad(sign * start, (0, halo.ghosts)), monitor)
    except ConvergenceError:
        if folder is not None and monitor.best is not None:
            store(monitor.best)
        raise
    if folder is not None:
        store(backup)
    return present(backup)
