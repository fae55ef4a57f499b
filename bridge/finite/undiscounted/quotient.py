"""Merging states, and carrying a policy of the merged table back."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bridge.core.arrays import Flags, Floats, Indices
from bridge.finite.graph import EndComponents, Graph
from bridge.finite.rows import Rows, offsets
from bridge.finite.table import Table

STOP = -1


class Quotient(NamedTuple):
    """A table whose node 0 is a free absorbing sink, and whose other nodes are states or end components."""

    table: Table
    node: Indices  # of each state
    source: Indices  # each pair's original, or STOP for a move straight to the sink
    components: EndComponents

    @property
    def terminal(self) -> Flags:
        return np.arange(self.table.n_states) == 0

    def lift(self, graph: Graph, policy: Indices, staying: Indices) -> Indices:
        """In each component, walk to the pair that leaves it, or on a stop follow ``staying``."""
        chosen = self.source[policy]
        pairs = np.where(chosen[self.node] == STOP, staying, chosen[self.node]).astype(np.uint32)
        walking = (self.components.of_state >= 0) & (chosen[self.node] != STOP)
        if walking.any():
            exits = graph.arrivals.owner[chosen[chosen != STOP]]
            walking[exits] = False
            pairs[walking] = graph.paths(exits, self.components.inside)[1][walking]
        return pairs


def merge(table: Table, kept: Flags, ended: Flags, components: EndComponents, stop_reward: Floats | None) -> Quotient:
    """Merge each component into a node, and the ``ended`` states into the sink.

    Of the ``kept`` pairs, those inside a component go. With ``stop_reward``, each component may stop for its own.
    """
    alone = (components.of_state < 0) & ~ended
    node = np.where(alone, components.total + alone.cumsum(), components.of_state + 1)
    size, owner = int(node.max()) + 1, node[table.pair_state]
    pairs = np.flatnonzero(kept & ~components.inside & (owner > 0))
    stops = np.zeros(1) if stop_reward is None else np.append(0.0, stop_reward)
    rows, extra = table.select(pairs.astype(np.uint32)), np.arange(len(stops))
    indptr = np.append(extra, rows.indptr.astype(np.int64) + len(stops))
    columns, data = np.append(0 * extra, node[rows.columns]), np.append(np.ones(len(stops)), rows.data)
    owner = np.append(extra, owner[pairs])
    order = np.argsort(owner, kind="stable")
    merged = Table(
        offsets(np.bincount(owner, minlength=size)),
        Rows.of(sparse.csr_array((data, columns, indptr), (len(owner), size))[order]),
        np.append(stops, table.reward[pairs])[order],
        table.width,
        table.reward_error,
    )
    return Quotient(merged, node, np.append(np.full(len(stops), STOP), pairs)[order], components)


def restrict(table: Table, pairs: Indices, counts: Indices, number: Indices) -> Table:
    """The table of some pairs, ``counts`` for each state that is left. ``number`` renames those states, in order."""
    rows = table.select(pairs)
    rows.columns[:] = number[rows.columns]
    return Table(offsets(counts), rows, table.reward[pairs], table.width, table.reward_error)
