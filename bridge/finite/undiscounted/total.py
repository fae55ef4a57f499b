"""The best expected total. The graph is analysed first, which leaves a stochastic shortest path."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bridge.core.arrays import ROUNDOFF, Floats, Indices, largest_finite
from bridge.core.monitor import Monitor
from bridge.finite.bellman import SAFETY
from bridge.finite.graph import Graph
from bridge.finite.sweeper import require_representable
from bridge.finite.table import Table
from bridge.finite.undiscounted.cycles import Levelled, bad_cycle, level_cycles
from bridge.finite.undiscounted.iteration import Method, by_policy_iteration
from bridge.finite.undiscounted.plateaus import solve_past_plateaus
from bridge.finite.undiscounted.quotient import Quotient, merge
from bridge.finite.undiscounted.shortest_path import Answer, answer_of, tolerance_for
from bridge.finite.undiscounted.topological import solve_in_order


class Reduction:
    """A table with no discount as a stochastic shortest path.

    With ``goal``, dead ends are removed, and the optimum is over policies that reach a goal. Without, a policy may
    rest for ever where that is free. Either way each set of states that is linked by free moves becomes one node.
    """

    def __init__(self, graph: Graph, goal: Indices | None, monitor: Monitor, *, check_cycles: bool = True) -> None:
        self.graph, table = graph, graph.table
        self.terminal = np.zeros(table.n_states, bool)
        self.alive, enabled = ~self.terminal, np.ones(table.n_pairs, bool)
        if goal is not None:
            self.terminal[goal] = True
            self.alive, enabled = graph.surely_reaching(self.terminal)
            enabled[table.first_pair[goal]] = False
        self.levelled = Levelled(table)
        if check_cycles:
            self.levelled = level_cycles(graph, enabled, monitor, must_end=goal is not None)
        self.table = self.levelled.table
        free = graph.end_components(enabled & (self.table.reward == 0))
        if goal is None and not (resting := graph.surely_reaching(free.of_state >= 0)[0]).all():
            raise bad_cycle("loses", graph, graph.end_components(~resting[graph.arrivals.owner]).inside)
        self.quotient: Quotient | None = None
        if free.total or not self.alive.all():
            stop_reward = np.zeros(free.total) if goal is None else None
            self.quotient = merge(self.table, enabled, self.terminal | ~self.alive, free, stop_reward)
            self.table, self.terminal = self.quotient.table, self.quotient.terminal
        self.reduced = graph if self.table is table else Graph(self.table)

    def start(self, warm_start: Floats | None, guided: bool) -> Floats:
        """A first value. If ``guided``, distances along the graph give it, since their greedy policy is good."""
        value = np.zeros(self.table.n_states)
        if warm_start is not None:
            finite = np.nan_to_num(warm_start - self.levelled.potential, neginf=0.0)
            value[slice(None) if self.quotient is None else self.quotient.node] = finite
        elif guided and self.table.reward.min() < 0:
            everything = np.ones(self.table.n_pairs, bool)
            value = -self.reduced.paths(np.flatnonzero(self.terminal), everything, np.minimum(self.table.reward, 0))[0]
            value[value < 1e12 * np.median(value) - 1e-300] = 0  # an unlikely move's length is no guide
        value[self.terminal] = 0
        return value

    def lift(self, backup: Any) -> Answer:
        """An answer to the shortest path, as one to the table."""
        value, policy, error, loss, _ = answer_of(backup)
        if (quotient := self.quotient) is not None:
            staying = self.graph.table.first_pair[:-1].copy()
            inside = np.flatnonzero(quotient.components.inside)[::-1]
            staying[self.graph.arrivals.owner[inside]] = inside
            value, policy = (
                np.where(self.alive, value[quotient.node], -np.inf),
                quotient.lift(self.graph, policy, staying),
            )
        if self.levelled.table is not self.graph.table:
            value = value + self.levelled.potential
            error += self.levelled.error + 2 * ROUNDOFF * float(abs(value[self.alive]).max())
        return Answer(value, policy, error, loss)


def optimal_total(
    table: Table,
    goal: Indices | None,
    method: Method | None,
    monitor: Monitor,
    present: Callable[[Answer], Any] | None = None,
    warm_start: Floats | None = None,
    *,
    check_cycles: bool = True,
) -> Answer:
    """Solve with ``method``, or with the fastest that applies. Dead ends are worth minus infinity."""
    graph = Graph(table)
    if method is None and goal is not None and warm_start is None:
        answer: Answer | None
        if table.n_transitions == table.n_pairs and table.reward.max() <= 0:
            name, answer = "dijkstra", _by_dijkstra(graph, goal)
        else:
            name, answer = "topological", solve_in_order(table, goal, monitor.settings.tol)
        if answer is not None and answer.error <= tolerance_for(largest_finite(answer.value), monitor):
            monitor.method, monitor.present = name, present
            monitor.record(answer)
            return answer
    reduction = Reduction(graph, goal, monitor, check_cycles=check_cycles)
    if present is not None:
        monitor.present = lambda backup: present(reduction.lift(backup))
    start = reduction.start(warm_start, guided=method is None and table.n_pairs > table.n_states)
    return reduction.lift(
        solve_past_plateaus(reduction.reduced, reduction.terminal, method or by_policy_iteration, start, monitor)
    )


def _by_dijkstra(graph: Graph, goal: Indices) -> Answer:
    """Each addition on a path rounds by one roundoff of the whole, and no best path visits a state twice."""
    table = graph.table
    distance, policy = graph.paths(goal, np.ones(table.n_pairs, bool), table.reward)
    require_representable(longest := largest_finite(distance))
    error = (1.01 * ROUNDOFF * (table.n_states + 4) * longest + table.n_states * table.reward_error) * SAFETY
    return Answer(-distance, policy, error, 2 * error)
