"""The best average reward within each end component."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats, Indices
from bridge.core.monitor import Monitor
from bridge.finite.graph import EndComponents
from bridge.finite.sweeper import Sweep
from bridge.finite.table import Table
from bridge.finite.undiscounted.iteration import Method, UndiscountedBellman
from bridge.finite.undiscounted.quotient import restrict

# The bias is only as good as the residual times the time that the chain takes to mix.
RELATIVE_RESIDUAL = 1e-12


class Gains(NamedTuple):
    """For each component, no policy gains more than ``high``, and ``policy`` gains at least ``low``."""

    low: Floats
    high: Floats
    relative: Floats  # each state's value, up to a constant for each component
    policy: Indices


def solve_components(table: Table, components: EndComponents, method: Method, monitor: Monitor) -> Gains:
    members = np.flatnonzero(components.of_state >= 0)
    gains = Gains(
        np.empty(components.total), np.empty(components.total), np.zeros(table.n_states), table.first_pair[:-1].copy()
    )
    if components.total == 1 and components.inside.all():
        gains.low[0], gains.high[0], gains.relative[:], gains.policy[:] = _solve(table, method, monitor)
        return gains

    # Group the states, and the pairs inside, by component.
    members = members[np.argsort(components.of_state[members], kind="stable")]
    pairs, owner = np.flatnonzero(components.inside).astype(np.uint32), table.pair_state[components.inside]
    pairs = pairs[np.argsort(components.of_state[owner], kind="stable")]
    counts, sizes = np.bincount(owner, minlength=table.n_states)[members], np.bincount(components.of_state[members])
    first_member, first_pair = np.append(0, sizes.cumsum()), np.append(0, counts.cumsum())
    number = np.zeros(table.n_states, np.uint32)
    number[members] = np.arange(len(members)) - first_member[:-1].repeat(sizes)

    # A component of one state earns its best reward. There may be very many, so they are done together.
    best = pairs[np.lexsort((-table.reward[pairs], np.arange(len(members)).repeat(counts)))[first_pair[:-1]]]
    gains.policy[members], reward = best, table.reward[best[first_member[:-1]]]
    error = 6 * ROUNDOFF * abs(reward) + table.reward_error
    gains.low[:], gains.high[:] = reward - error, reward + error
    for component in np.flatnonzero(sizes > 1):
        monitor.enforce_limits()
        begin, end = first_member[component : component + 2]
        states, own = members[begin:end], pairs[first_pair[begin] : first_pair[end]]
        low, high, relative, policy = _solve(restrict(table, own, counts[begin:end], number), method, monitor)
        gains.low[component], gains.high[component] = low, high
        gains.relative[states], gains.policy[states] = relative, own[policy]
    return gains


def _solve(table: Table, method: Method, monitor: Monitor) -> tuple[float, float, Floats, Indices]:
    """The gain lies between the least and the greatest entry of any residual (Odoni)."""
    operator = UndiscountedBellman(table, partial(_judge, monitor.settings.tol))
    sweep = method(operator, np.zeros(table.n_states), monitor).sweep
    noise = 1.01 * (sweep.rounding + sweep.tie)
    return sweep.low - noise, sweep.high + noise, sweep.source, sweep.policy


def _judge(tol: float | None, sweep: Sweep) -> tuple[float, float]:
    enough = tol / 4 if tol else RELATIVE_RESIDUAL * max(sweep.high, -sweep.low)
    return (sweep.high - sweep.low) / 2 + sweep.rounding + sweep.tie, enough
