"""Checking that no cycle makes a total unbounded or undefined."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bridge.core.arrays import ROUNDOFF, Flags, Floats
from bridge.core.monitor import Monitor
from bridge.finite.graph import Graph
from bridge.finite.refinement import advantages_over
from bridge.finite.table import Table
from bridge.finite.undiscounted.gains import solve_components
from bridge.finite.undiscounted.iteration import by_policy_iteration
from bridge.finite.undiscounted.walks import longest_walk


class BadCycle(Exception):
    """Its arguments are "gains", "loses" or "balances", and the cycle's pairs."""


class Levelled(NamedTuple):
    """A table in which every cycle is free or loses, and the values to add to its own."""

    table: Table
    potential: Floats | float = 0.0
    error: float = 0.0  # of the potential


def bad_cycle(kind: str, graph: Graph, inside: Flags) -> BadCycle:
    """A cycle through the most telling pair of some end components."""
    reward = graph.table.reward * (-1 if kind == "loses" else 1)
    return BadCycle(kind, graph.cycle_through(int(np.where(inside, reward, -np.inf).argmax()), inside))


def level_cycles(graph: Graph, enabled: Flags, monitor: Monitor, *, must_end: bool) -> Levelled:
    """Refuse a cycle that gains. One whose gains and losses balance has no total, unless it ``must_end``."""
    table = graph.table
    paying = enabled & (table.reward > 0)
    if not paying.any() or not ((components := graph.end_components(enabled)).inside & paying).any():
        return Levelled(table)
    if ((free := graph.end_components(components.inside & (table.reward >= 0)).inside) & paying).any():
        raise bad_cycle("gains", graph, free)

    owner = graph.arrivals.owner
    mixed = np.isin(components.of_state, components.of_state[owner[components.inside & paying]])
    components = graph.end_components(components.inside & mixed[owner])
    gains = solve_components(table, components, by_policy_iteration, monitor.aside())
    of_pair = components.of_state[owner]
    if (gains.low > 0).any():
        taken = np.isin(np.arange(table.n_pairs), gains.policy) & components.inside & (gains.low > 0)[of_pair]
        raise bad_cycle("gains", graph, graph.end_components(taken).inside)
    if (gains.high < 0).all():
        return Levelled(table)

    # The best gain is zero as far as float64 can tell. The cycles that attain it have no advantage.
    advantage, error = advantages_over(table, 1.0, gains.relative)
    doubt = 4 * (gains.high - gains.low)[of_pair] + error
    level = graph.end_components(components.inside & (gains.high >= 0)[of_pair] & (advantage >= -doubt))
    if not (level.inside & paying).any():
        return Levelled(table)
    if not must_end:
        raise bad_cycle("balances", graph, level.inside)

    # Within a level component, values differ by the potential. That is right to within the advantages that are
    # dropped here, gathered on the way to one of its states.
    _, roots = np.unique(level.of_state, return_index=True)
    potential = np.where(level.of_state >= 0, gains.relative, 0.0)
    ended = level.of_state < 0
    ended[roots] = True
    walk = table.chain(graph.paths(np.flatnonzero(ended), level.inside)[1])
    dropped = float((abs(advantage) + error)[level.inside].max())
    drift = dropped * longest_walk(walk, ended, monitor)

    advantage, error = advantages_over(table, 1.0, potential)
    touched = (table.expectations((level.of_state >= 0).astype(float)) > 0) | (level.of_state >= 0)[owner]
    reward = np.where(level.inside, 0.0, np.where(touched, advantage, table.reward))
    # An advantage's error is partly in proportion to itself, as a table's rewards may be.
    excess = float((error - 4 * ROUNDOFF * abs(advantage))[touched & enabled].max())
    return Levelled(
        replace(table, reward=reward, reward_error=max(table.reward_error, excess + 2 * drift)), potential, drift
    )
