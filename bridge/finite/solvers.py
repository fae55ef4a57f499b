"""Solving and evaluating a discounted MDP with a given method: from the user's options to the result."""

from functools import partial
from typing import Any

import numpy as np

from bridge.core.arrays import Floats
from bridge.core.errors import ModelError
from bridge.core.monitor import Monitor
from bridge.finite.bellman import Certified
from bridge.finite.devices import sweepers_on
from bridge.finite.discounted import by_policy_iteration
from bridge.finite.host import HostSweeper
from bridge.finite.mdp import MDP
from bridge.finite.policies import follow, read_policy
from bridge.finite.queries import read_value
from bridge.finite.refinement import Method, estimate, solve_to_tolerance
from bridge.finite.results import Evaluation, Solution


def solve_discounted(
    method: Method,
    mdp: MDP,
    monitor: Monitor,
    warm_start: Any = None,
    start_policy: Any = None,
    device: str = "cpu",
    **tuning: Any,
) -> Solution:
    def present(backup: Certified) -> Solution:
        policy = mdp.actions_of(backup.sweep.policy)
        return Solution(
            mdp, value_of(mdp, backup), backup.error, monitor.method, monitor.history, policy, backup.policy_loss
        )

    monitor.present, incumbents = present, None
    if start_policy is not None:
        if warm_start is not None:
            raise ModelError("Give warm_start= (a value) or start_policy=, not both.")
        policy = read_policy(mdp, start_policy, "start_policy")
        incumbents = policy.indices[policy.indptr[:-1]].astype(np.uint32)
        warm_start = evaluate_discounted(by_policy_iteration, mdp, start_policy, monitor.aside())
    start = start_value(mdp, warm_start)
    with sweepers_on(device) as sweeper_type:
        sweeper = sweeper_type(mdp.table, mdp.discount, incumbents)
        return present(solve_to_tolerance(sweeper, partial(method, **tuning), start, monitor))


def evaluate_discounted(method: Method, mdp: MDP, policy: Any, monitor: Monitor, warm_start: Any = None) -> Evaluation:
    """A policy's value is the optimal value of the table in which it leaves no choice."""

    def present(backup: Certified) -> Evaluation:
        return Evaluation(mdp, value_of(mdp, backup), backup.error, monitor.method, monitor.history)

    monitor.present = present
    table = follow(mdp.table, read_policy(mdp, policy))
    return present(solve_to_tolerance(HostSweeper(table, mdp.discount), method, start_value(mdp, warm_start), monitor))


def start_value(mdp: MDP, warm_start: Any, name: str = "warm_start") -> Floats:
    if warm_start is None:
        return np.zeros(mdp.n_states)
    return read_value(mdp, warm_start.value if isinstance(warm_start, Evaluation) else warm_start, name)


def value_of(mdp: MDP, backup: Certified) -> Floats:
    value = mdp.signed(estimate(backup))
    value[mdp.goal_indices] = 0
    return value
