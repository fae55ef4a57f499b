"""The best average reward. It is the best gain of an end component, weighted by the chance of settling there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats, Indices
from bridge.core.monitor import Monitor
from bridge.finite.bellman import SAFETY
from bridge.finite.graph import EndComponents, Graph
from bridge.finite.rows import offsets
from bridge.finite.table import Table
from bridge.finite.undiscounted.gains import Gains, solve_components
from bridge.finite.undiscounted.iteration import Method, by_policy_iteration
from bridge.finite.undiscounted.plateaus import solve_past_plateaus
from bridge.finite.undiscounted.quotient import merge
from bridge.finite.undiscounted.shortest_path import Answer
from bridge.finite.undiscounted.total import optimal_total


class Average(NamedTuple):
    gain: Floats
    bias: Floats
    policy: Indices
    error: float  # of the gain
    policy_loss: float


class _Settling(NamedTuple):
    """Each state's optimal gain, its error, and what they were found from."""

    gain: Floats
    error: float
    components: EndComponents
    gains: Gains


def optimal_average(table: Table, method: Method, monitor: Monitor) -> Average:
    settling = _optimal_gain(table, method, monitor)
    gain, error, components, (_, _, relative, policy) = settling
    loss = 2 * error
    if not components.inside.all():
        relative, policy = _best_way_to_settle(table, settling, monitor)
        if table.n_pairs > table.n_states:  # the policy was picked with tolerances, so its own gain is proved
            attained = _optimal_gain(table.chain(policy), by_policy_iteration, monitor.aside(tol=monitor.settings.tol))
            loss = (max(0.0, float((gain - attained.gain).max())) + error + attained.error) * SAFETY
    return Average(gain, _centred(table, policy, relative, monitor), policy, error, loss)


def _optimal_gain(table: Table, method: Method, monitor: Monitor) -> _Settling:
    components = Graph(table).end_components(np.ones(table.n_pairs, bool))
    gains = solve_components(table, components, method, monitor)
    if components.inside.all():
        low, high, roundoffs = gains.low[components.of_state], gains.high[components.of_state], 2
    elif gains.high.max() - gains.low.min() <= 2 * (gains.high - gains.low).max():  # all gain alike
        low, high, roundoffs = np.full(table.n_states, gains.low.min()), np.full(table.n_states, gains.high.max()), 2
    else:
        (low, high), roundoffs = _gain_of_settling(table, components, gains, monitor), 4
    gain, error = (low + high) / 2, float((high - low).max()) / 2
    return _Settling(gain, (error + roundoffs * ROUNDOFF * float(abs(gain).max())) * SAFETY, components, gains)


def _gain_of_settling(table: Table, components: EndComponents, gains: Gains, monitor: Monitor) -> tuple[Floats, Floats]:
    """Bound each state's gain from settling where it pays best.

    A component that is surely left must not pass on its error, so both ends of the intervals are solved for.
    """
    free_moves = replace(table, reward=np.zeros(table.n_pairs), reward_error=0.0)
    quotient = merge(free_moves, np.ones(table.n_pairs, bool), np.zeros(table.n_states, bool), components, gains.low)

    def solve(stop_reward: Floats, start: Floats, tol: float | None) -> Answer:
        reward = np.zeros(quotient.table.n_pairs)
        reward[quotient.table.first_pair[1 : components.total + 1]] = stop_reward
        graph = Graph(replace(quotient.table, reward=reward))
        return solve_past_plateaus(graph, quotient.terminal, by_policy_iteration, start, monitor.aside(tol=tol))

    def refine(stop_reward: Floats, start: Floats) -> Answer:
        tol = monitor.settings.tol
        return solve(stop_reward, start, tol / 4 if tol else 1e-13 * float(abs(start).max()) or None)

    # A first pass finds the scale, which a penalty that is never paid must not set.
    lower = refine(gains.low, solve(gains.low, np.zeros(quotient.table.n_states), None).value)
    upper = refine(gains.high, lower.value)
    low, high = (lower.value - lower.error)[quotient.node], (upper.value + upper.error)[quotient.node]
    return np.maximum(low, gains.low.min()), np.minimum(high, gains.high.max())


def _best_way_to_settle(table: Table, settling: _Settling, monitor: Monitor) -> tuple[Floats, Indices]:
    """Among the actions that keep the gain, collect the most on the way: a problem of total reward."""
    gain, error, components, gains = settling
    owner, inside = table.pair_state, components.inside
    relative = np.where(components.of_state >= 0, _centred(table, gains.policy, gains.relative, monitor), 0.0)
    size = float(abs(gain).max())
    kept = inside | (table.expectations(gain) >= gain[owner] - 2 * (error + table.rounding(size, size)))
    # Measured against the components' own values, staying in a good one is free, and no cycle pays.
    reward = table.q_values(relative, 1.0) - relative[owner] - gain[owner]
    size = float(abs(relative).max())
    doubt = 4 * (error + (gains.high - gains.low)[components.of_state[owner]] + table.rounding(size, size))
    good = inside & (gains.high[components.of_state] >= gain - error)[owner]
    reward[good & (reward >= -doubt)] = 0
    reward[gains.policy[good[gains.policy]]] = 0
    reward[inside & ~good] = np.minimum(reward, -doubt)[inside & ~good]
    pairs = np.flatnonzero(kept).astype(np.uint32)
    ways = Table(offsets(np.bincount(owner[kept])), table.select(pairs), reward[kept], table.width)
    answer = optimal_total(ways, None, None, monitor.aside(), check_cycles=False)
    return relative + answer.value, pairs[answer.policy]


def _centred(table: Table, policy: Indices, relative: Floats, monitor: Monitor) -> Floats:
    """Relative values less their own long-run average under the policy: its bias."""
    if not relative.any():
        return relative
    chain = replace(table.chain(policy), reward=relative, reward_error=0.0)
    aside = monitor.aside(tol=max(monitor.settings.tol or 0, 1e-10 * float(abs(relative).max())))
    return relative - _optimal_gain(chain, by_policy_iteration, aside).gain
