"""Settling by graph search the states whose value is the best, the worst or zero whatever the probabilities.

On such a plateau every action ties, and the slowest policy may take 10**100 steps to end. No margin for rounding
survives that many steps, so these states must be known before the rest is solved.
"""

from typing import Any

import numpy as np

from bridge.core.arrays import ROUNDOFF, Flags, Floats
from bridge.core.monitor import Monitor
from bridge.finite.graph import EndComponents, Graph
from bridge.finite.undiscounted.iteration import Method
from bridge.finite.undiscounted.quotient import STOP, merge
from bridge.finite.undiscounted.shortest_path import Answer, answer_of, solve_shortest_path

LEAST_PLATEAU = 8  # states, below which ties cannot take long


def solve_past_plateaus(graph: Graph, terminal: Flags, method: Method, value: Floats, monitor: Monitor) -> Answer:
    """`solve_shortest_path`, on what is left."""
    table = graph.table
    if table.reward_error or np.count_nonzero(table.reward == 0) < terminal.sum() + LEAST_PLATEAU:
        return solve_shortest_path(table, terminal, method, value, monitor)
    owner, everything = graph.arrivals.owner, np.ones(table.n_pairs, bool)
    zero = ~graph.reaching(np.logical_or.reduceat(table.reward != 0, table.first_pair[:-1]))
    plateau, levels, perfect, doubt = _find_levels(graph, zero)
    if np.count_nonzero(zero | (plateau >= 0)) < terminal.sum() + LEAST_PLATEAU:
        return solve_shortest_path(table, terminal, method, value, monitor)

    components = EndComponents(plateau, ~everything, len(levels))
    quotient = merge(table, plateau[owner] < 0, zero, components, levels)
    direct = graph.paths(np.flatnonzero(terminal), perfect | (plateau[owner] < 0) & zero[owner])[1]

    def lift(backup: Any) -> Answer:
        value, policy, error, loss, _ = answer_of(backup)
        chosen = quotient.source[policy][quotient.node]
        policy = np.where(chosen == STOP, direct, chosen).astype(np.uint32)
        return Answer(value[quotient.node], policy, error + doubt, loss + 2 * doubt)

    if (present := monitor.present) is not None:
        monitor.present = lambda backup: present(lift(backup))
    start = np.zeros(quotient.table.n_states)
    start[quotient.node] = value * ~zero
    return lift(solve_shortest_path(quotient.table, quotient.terminal, method, start, monitor))


def _find_levels(graph: Graph, zero: Flags) -> tuple[Any, Floats, Flags, float]:
    """Each state's plateau or -1, the plateaus' values, the pairs that keep to them, and the values' error.

    If payoffs come only on entering the ``zero`` states, no state is worth more than the best payoff per entry. A
    state is worth that if it can surely end by pairs that pay it. It is worth the worst if every pair ahead does.
    """
    table, owner = graph.table, graph.arrivals.owner
    levels: list[float] = []
    plateau, perfect = np.full(table.n_states, -1), np.zeros(table.n_pairs, bool)
    ending, live = table.expectations(zero.astype(float)), ~zero[owner]
    exits, relative = live & (ending > 0), 4 * (table.width + 8) * ROUNDOFF
    if not exits.any() or (table.reward[live & ~exits] > 0).any():
        return plateau, np.array(levels), perfect, 0.0
    with np.errstate(over="ignore"):
        rates = table.reward[exits] / ending[exits]
    for level, is_best in ((rates.max(), True), (rates.min(), False)):
        if not np.isfinite(level):
            continue
        pays = live & (abs(table.reward - level * ending) <= relative * abs(level) * ending)
        if is_best:
            members, pays = graph.surely_reaching(zero, pays)
        else:
            members = ~graph.reaching(np.logical_or.reduceat(live & ~pays, table.first_pair[:-1]))
        if (members := members & ~zero & (plateau < 0)).any():
            plateau[members], perfect = len(levels), perfect | (pays & members[owner])
            levels.append(level)
    return plateau, np.array(levels), perfect, 2 * relative * max(map(abs, levels), default=0.0)
