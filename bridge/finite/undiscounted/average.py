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
    everything = np.ones(table.n_pairs, bool)
    components = Graph(table).end_components(everything)
    gains = solve_components(table, components, method, monitor)
    if components.inside.all() or gains.high.max() - gains.low.min() <= 2 * (gains.high - gains.low).max():
        of_state = components.of_state if components.inside.all() else np.zeros(table.n_states, int)
        low, high = (
            (gains.low, gains.high)
            if components.inside.all()
            else (gains.low.min(keepdims=True), gains.high.max(keepdims=True))
        )
        gain, error = ((low + high) / 2)[of_state], float((high - low).max()) / 2
        return _Settling(gain, (error + 2 * ROUNDOFF * float(abs(gain).max())) * SAFETY, components, gains)

    # Settle where it pays best. A component that is surely left must not pass on its error, so both ends of the
    # intervals are solved for.
    free_moves = replace(table, reward=np.zeros(table.n_pairs), reward_error=0.0)
    quotient = merge(free_moves, everything, np.zeros(table.n_states, bool), components, gains.low)
    value = np.zeros(quotient.table.n_states)
    ends: list[Floats] = []
    for side, stop_reward in ((-1, gains.low), (1, gains.high)):
        reward = np.zeros(quotient.table.n_pairs)
        reward[quotient.table.first_pair[1 : components.total + 1]] = stop_reward
        graph = Graph(replace(quotient.table, reward=reward))
        if not ends:  # a first pass finds the scale, which a penalty that is never paid must not set
            value = solve_past_plateaus(graph, quotient.terminal, by_policy_iteration, value, monitor.aside()).value
        tol = monitor.settings.tol / 4 if monitor.settings.tol else 1e-13 * float(abs(value).max()) or None
        answer = solve_past_plateaus(graph, quotient.terminal, by_policy_iteration, value, monitor.aside(tol=tol))
        ends.append(((value := answer.value) + side * answer.error)[quotient.node])
    low, high = np.maximum(ends[0], gains.low.min()), np.minimum(ends[1], gains.high.max())
    gain, error = (low + high) / 2, float((high - low).max()) / 2
    return _Settling(gain, (error + 4 * ROUNDOFF * float(abs(gain).max())) * SAFETY, components, gains)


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
