"""How long a chain takes to get somewhere, which is how much it amplifies an error in each step."""

from dataclasses import replace

import numpy as np

from bridge.core.arrays import Flags
from bridge.core.monitor import Monitor
from bridge.finite.graph import EndComponents
from bridge.finite.table import Table
from bridge.finite.undiscounted.iteration import by_policy_iteration
from bridge.finite.undiscounted.quotient import merge
from bridge.finite.undiscounted.shortest_path import solve_shortest_path


def longest_walk(chain: Table, ended: Flags, monitor: Monitor) -> float:
    """A proved bound on the expected steps from any state to the ``ended`` ones, which all must reach."""
    no_components = EndComponents(np.full(chain.n_states, -1), np.zeros(chain.n_pairs, bool), 0)
    counting = replace(chain, reward=-np.ones(chain.n_pairs), reward_error=0.0)
    steps = merge(counting, ~ended, ended, no_components, None)
    start = np.zeros(steps.table.n_states)
    length = solve_shortest_path(steps.table, steps.terminal, by_policy_iteration, start, monitor.aside())
    return length.error - float(length.value.min())
