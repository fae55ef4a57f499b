"""Stochastic shortest paths: tables in which every way of not ending loses without limit.

A small residual bounds nothing here. But V* <= U wherever T U <= U, and a policy is worth at least L, and ends,
wherever its own backup raises L. So the proof is a pair of such vectors.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bridge.core.arrays import ROUNDOFF, Flags, Floats, Indices
from bridge.core.errors import LimitError
from bridge.core.monitor import Monitor
from bridge.finite.bellman import DEFAULT_RELATIVE_TOLERANCE, SAFETY
from bridge.finite.refinement import advantages_over
from bridge.finite.sweeper import Sweep
from bridge.finite.table import Table
from bridge.finite.undiscounted.decimals import bound_in_decimals, rounding_share
from bridge.finite.undiscounted.iteration import Method, Residual, UndiscountedBellman, by_policy_iteration

GUESSED_STEPS = 1e4  # until the end, for choosing a first accuracy
MOST_ROUNDS, MOST_SIDE_ITERATIONS = 8, 300
MOST_UNMOVED = 4  # evaluations that leave the whole margin in the residual, after which the policy is too slow
BRIEF_OPERATIONS, MOST_OPERATIONS = 3e6, 1e9  # in decimals: about a second, and five minutes


class Dawdling(Exception):
    """Some near-optimal policy takes more steps than a margin for float64's rounding can bear."""


class Answer(NamedTuple):
    value: Floats
    policy: Indices
    error: float
    policy_loss: float
    settled: bool = True

    @property
    def image(self) -> Floats:
        return self.value


def answer_of(backup: Answer | Residual) -> Answer:
    if isinstance(backup, Answer):
        return backup
    return Answer(backup.sweep.source, backup.sweep.policy, backup.error, 2 * backup.error)


def tolerance_for(size: float, monitor: Monitor) -> float:
    return monitor.settings.tol or DEFAULT_RELATIVE_TOLERANCE * size * (1 - 1e-6)


def solve_shortest_path(table: Table, terminal: Flags, method: Method, value: Floats, monitor: Monitor) -> Answer:
    """Solve to the monitor's tolerance or, failing that, as far as float64 allows."""
    moving = np.ones(table.n_pairs, bool)
    moving[table.first_pair[:-1][terminal]] = False
    least_cost = -float(table.reward.max(where=moving, initial=-np.inf)) * (1 - 8 * ROUNDOFF) - table.reward_error
    judge = partial(_judge, least_cost, monitor)
    best = answer_of(method(UndiscountedBellman(table, judge, terminal), value, monitor))
    best = _bracket_in_rounds(table, terminal, moving, best, monitor)
    size = float(abs(best.value).max())
    tolerance, floor = tolerance_for(size, monitor), 2 * rounding_share(table) * size
    if best.error <= max(tolerance, floor):
        return best
    needed = best.error > 1e-6 * size or (monitor.settings.tol or 0) > floor
    operations = (MOST_OPERATIONS if monitor.seconds_left == math.inf else math.inf) if needed else BRIEF_OPERATIONS
    least_reward = float(abs(table.reward).min(where=table.reward != 0, initial=np.inf))
    aim = 1e-3 * min(tolerance or math.inf, DEFAULT_RELATIVE_TOLERANCE * least_reward, 1.0) or 1e-320
    if (bounds := bound_in_decimals(table, terminal, best.policy, aim, operations, monitor)) is None:
        return best
    monitor.record(found := between(0.0, bounds.lower, bounds.upper, bounds.policy))
    return min(best, found, key=lambda answer: answer.error)


def between(base: Floats | float, lower: Floats, upper: Floats, policy: Indices) -> Answer:
    """The answer halfway between two proved corrections to ``base``."""
    value, width = base + (upper + lower) / 2, float((upper - lower).max())
    rounding = 2 * ROUNDOFF * float((abs(value) + abs(upper) + abs(lower)).max())
    return Answer(value, policy, (width / 2 + rounding) * SAFETY, (width + rounding) * SAFETY)


def _bracket_in_rounds(table: Table, terminal: Flags, moving: Flags, best: Answer, monitor: Monitor) -> Answer:
    """Narrow the margin until the answer meets the tolerance, or stops improving."""
    value, margin, needed = best.value, math.inf, 0.0
    for _ in range(MOST_ROUNDS):
        size = float(abs(value).max())
        if best.error <= (tolerance := tolerance_for(size, monitor)):
            break
        monitor.enforce_limits()
        margin = max(min(margin, tolerance / GUESSED_STEPS / 4), needed, 1e-6 * ROUNDOFF * size)
        try:
            bracket = _bracket(table, terminal, moving, value, margin, monitor)
        except Dawdling:
            break
        if bracket is None:
            margin, needed = margin / 1e3, 0.0
            continue
        found, residual = bracket
        value = found.value
        if not (residual < margin or residual == 0):
            needed = 4 * residual
            continue
        monitor.record(found)
        improved, best = found.error < best.error / 2, min(best, found, key=lambda answer: answer.error)
        if not improved:
            break
        margin, needed = margin * max(1e-6, min(1, tolerance / (found.error or 1)) / 4), 0.0
    return best


def _judge(least_cost: float, monitor: Monitor, sweep: Sweep) -> tuple[float, float]:
    """If every step costs at least c, and the residual is within r, then V (1 +- r / (c - r)) are such a pair."""
    size, noise = max(sweep.most, -sweep.least) + sweep.high - sweep.low, sweep.rounding + sweep.tie
    residual, tolerance = (sweep.high - sweep.low + noise) * SAFETY, tolerance_for(size, monitor)
    enough = tolerance / GUESSED_STEPS / 4
    if not least_cost > 2 * residual:
        return math.inf, enough
    if size and (for_this_bound := tolerance * min(least_cost, size) / (size + tolerance) / 2.1) > 3 * noise:
        enough = for_this_bound - noise
    return size * residual / (least_cost - residual) * SAFETY, enough


def _bracket(
    table: Table, terminal: Flags, moving: Flags, value: Floats, margin: float, monitor: Monitor
) -> tuple[Answer, float] | None:
    """Solve for the correction to ``value`` twice: with ``margin`` more in every step, and with as much less.

    Return an answer and the larger residual: the answer is proved if that is within the margin. Return None if the
    margin is more than some cycle loses.
    """
    advantage, error = advantages_over(table, 1.0, value)
    slack = np.where(moving, 1.1 * error + margin, 0.0)
    raised = replace(table, reward=advantage + slack, reward_error=0.0)
    if (upper := solve_within(raised, terminal, margin, monitor)) is None:
        return None
    lowered = replace(raised, reward=advantage - slack).chain(upper.policy)
    if (lower := solve_within(lowered, terminal, margin, monitor)) is None:
        return None
    answer = between(value, lower.source, upper.source, upper.policy)
    return answer, max(residual_of(upper), residual_of(lower))


def residual_of(sweep: Sweep) -> float:
    """Bound the true residual of both the best action and the chosen one."""
    return (max(sweep.high, -sweep.low) + sweep.rounding + sweep.tie) * SAFETY


def solve_within(table: Table, terminal: Flags, margin: float, monitor: Monitor) -> Sweep | None:
    """A sweep whose residual is within the margin or is rounding, or None if the table seems to have no solution."""
    unmoved, last_size = 0, 0.0

    def judge(sweep: Sweep) -> tuple[float, float]:
        nonlocal unmoved, last_size
        size, span = max(sweep.most, -sweep.least), sweep.high - sweep.low
        unmoved += span > margin / 2 and size - last_size > 1e8 * span
        if unmoved > MOST_UNMOVED:
            raise Dawdling
        last_size = size
        return math.inf, margin / 2

    operator = UndiscountedBellman(table, judge, terminal)
    try:
        aside = monitor.aside(MOST_SIDE_ITERATIONS)
        sweep = by_policy_iteration(operator, np.zeros(table.n_states), aside, exact=True, started=True).sweep
    except LimitError:
        monitor.enforce_time_limit()
        return None
    return None if operator.stuck or sweep.high - sweep.low > max(margin, 2e3 * (sweep.rounding + sweep.tie)) else sweep
