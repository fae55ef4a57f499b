"""What can reach what in a table, whatever the probabilities."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bridge.core.arrays import Flags, Floats, Indices, Singles
from bridge.finite.kernels import graph as kernels
from bridge.finite.table import Table


class Arrivals(NamedTuple):
    owner: Indices  # each pair's state
    first_arrival: Indices
    arriving: Indices
    chance: Singles


class EndComponents(NamedTuple):
    """Maximal sets of states within which a policy can stay, and visit every state, for ever."""

    of_state: Indices  # numbered from 0, and -1 for a state in none
    inside: Flags  # the pairs that stay in their state's component
    total: int


class Graph:
    def __init__(self, table: Table) -> None:
        self.table = table

    @cached_property
    def arrivals(self) -> Arrivals:
        table = self.table
        arrivals = Arrivals(
            np.empty(table.n_pairs, np.uint32),
            np.zeros(table.n_states + 2, np.int64),
            np.empty(table.n_transitions, np.uint32),
            np.empty(table.n_transitions, np.float32),
        )
        arguments = *table.structure, *arrivals
        kernels.list_arrivals(*arguments)
        return arrivals

    def reaching(self, targets: Flags, enabled: Flags | None = None) -> Flags:
        """The states with a path to a target."""
        reached, enabled = targets.copy(), np.ones(self.table.n_pairs, bool) if enabled is None else enabled
        kernels.find_reaching(*self.arrivals[:3], enabled, reached, np.empty(len(targets) + 1, np.uint32))
        return reached

    def surely_reaching(self, targets: Flags, among: Flags | None = None) -> tuple[Flags, Flags]:
        """The states from which some policy reaches a target with probability 1, and the pairs that keep to them."""
        enabled = np.ones(self.table.n_pairs, bool) if among is None else among.copy()
        alive = np.ones(len(targets), bool)
        while not np.array_equal(reached := self.reaching(targets, enabled), alive):
            alive = reached
            enabled &= alive[self.arrivals.owner]
            self._cut_off(enabled, targets)
        return alive, enabled

    def end_components(self, among: Flags) -> EndComponents:
        """The end components that use only the pairs in ``among``."""
        table, inside = self.table, among.copy()
        nobody = np.zeros(table.n_states, bool)
        if "arrivals" in vars(self) or not inside.all():
            self._cut_off(inside, nobody)
        while inside.any():
            work = np.zeros((8, table.n_states), np.int64)
            count, component = kernels.number_components(*table.structure[:4], inside, work), work[0]
            if count == 1 or not kernels.confine(*table.structure[:4], component, inside):
                break
            self._cut_off(inside, nobody)
        of_state = np.full(table.n_states, -1)
        if not inside.any():
            return EndComponents(of_state, inside, 0)
        member = np.logical_or.reduceat(inside, table.first_pair[:-1])
        distinct, of_state[member] = np.unique(component[member], return_inverse=True)
        return EndComponents(of_state, inside, len(distinct))

    def paths(self, targets: Indices, enabled: Flags, reward: Floats | None = None) -> tuple[Floats, Indices]:
        """Each state's distance to the targets, and the pair that starts on the way. No reward may be positive.

        A move's length is its cost, by default 1, over its probability. Following the pairs reaches a target
        surely, if the enabled pairs keep to states that have a path.
        """
        reward = np.full(self.table.n_pairs, -1.0) if reward is None else reward
        distance, choice = np.full(self.table.n_states, np.inf), self.table.first_pair[:-1].copy()
        kernels.find_paths(*self.arrivals, enabled, reward, targets.astype(np.int64), distance, choice)
        return distance, choice

    def cycle_through(self, pair: int, inside: Flags) -> list[int]:
        """The pairs of a cycle that starts with ``pair``, which is in an end component of the pairs ``inside``."""
        _, starts, stops, columns, _ = self.table.structure
        distance, choice = self.paths(self.arrivals.owner[[pair]], inside)
        cycle = [pair]
        for _ in distance:
            successors = columns[starts[cycle[-1]] : stops[cycle[-1]]]
            if distance[nearest := successors[distance[successors].argmin()]] == 0:
                break
            cycle.append(int(choice[nearest]))
        return cycle

    def _cut_off(self, enabled: Flags, spared: Flags) -> None:
        work = np.empty(len(spared), np.int64), np.empty(len(spared) + 1, np.uint32)
        arguments = *self.table.structure[:4], *self.arrivals[:3], spared, enabled, *work
        kernels.cut_off(*arguments)
