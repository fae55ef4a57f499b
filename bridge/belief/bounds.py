"""Bounds with one vector for each action: never looking, seeing the state, and seeing it one step late."""

from typing import NamedTuple

import numpy as np

from bridge.belief.pomdp import POMDP
from bridge.belief.results import BeliefSolution, Bracket, Vectors
from bridge.core.arrays import Floats, Indices
from bridge.core.iteration import value_iteration
from bridge.core.monitor import Monitor, Settings
from bridge.finite.discounted import by_policy_iteration
from bridge.finite.host import HostSweeper
from bridge.finite.policies import follow, read_policy
from bridge.finite.refinement import estimate, solve_to_tolerance
from bridge.finite.table import Table

MOST_INFORMED_WORK = 2e9  # products of an entry and an action


def solve_table(
    pomdp: POMDP, table: Table, start: Floats | None = None, tol: float | None = None
) -> tuple[Floats, float, Indices]:
    """The values, their bound and each state's pair."""
    start = np.zeros(table.n_states) if start is None else start
    monitor = Monitor("ipi", Settings(tol, progress=False))
    backup = solve_to_tolerance(HostSweeper(table, pomdp.mdp.discount), by_policy_iteration, start, monitor)
    return estimate(backup), backup.error, backup.sweep.policy


def blind_vectors(pomdp: POMDP) -> Vectors:
    """Repeating one action for ever, which is a bound from below."""
    mdp, actions = pomdp.mdp, np.arange(pomdp.mdp.n_actions)
    chains = (follow(mdp.table, read_policy(mdp, np.full(mdp.n_states, action))) for action in actions)
    return Vectors(
        np.array([value - error for value, error, _ in (solve_table(pomdp, chain) for chain in chains)]), actions
    )


def seeing_values(pomdp: POMDP) -> Floats:
    """The MDP's own Q values, (S, A), which is the QMDP bound from above."""
    value, error, _ = solve_table(pomdp, pomdp.mdp.table)
    return pomdp.gains + pomdp.mdp.discount * (pomdp.moves @ (value + error)).reshape(pomdp.gains.shape)


class Informed(NamedTuple):
    image: Floats
    error: float
    settled: bool


class InformedOperator:
    """Hauskrecht's fast informed bound. From a bound from above, each backup gives another, so it may stop anywhere."""

    def __init__(self, pomdp: POMDP, monitor: Monitor) -> None:
        self.pomdp, self.monitor, self.work = pomdp, monitor, 0

    def backup(self, q: Floats) -> Informed:
        pomdp, (joint, keys) = self.pomdp, self.pomdp.joint
        future = np.bincount(keys // len(pomdp.observations), (joint @ q).max(axis=1), q.size).reshape(q.shape)
        image = np.minimum(pomdp.gains + pomdp.mdp.discount * future, q)
        change, self.work = float((q - image).max()), self.work + joint.nnz * q.shape[1] + 20_000
        is_over = self.work > MOST_INFORMED_WORK or self.monitor.out_of_time()
        return Informed(image, change, is_over or change <= 1e-7 * (1 - pomdp.mdp.discount) * abs(q).max())


def informed_values(pomdp: POMDP, monitor: Monitor) -> Floats:
    return value_iteration(InformedOperator(pomdp, monitor), seeing_values(pomdp), monitor.aside()).image


def slack_of(pomdp: POMDP) -> float:
    return 2 * pomdp.rounding / (1 - pomdp.mdp.discount)


def solve_loosely(informed: bool, pomdp: POMDP, monitor: Monitor) -> BeliefSolution:
    """The controller is greedy for the bound from above, so it is a heuristic, and may do worse than ``lower``."""
    q, slack = informed_values(pomdp, monitor) if informed else seeing_values(pomdp), slack_of(pomdp)
    least, most = (blind_vectors(pomdp).values @ pomdp.initial).max(), (pomdp.initial @ q).max()
    monitor.record(found := Bracket(Vectors(q.T, np.arange(q.shape[1])), least - slack, most + slack))
    solution = BeliefSolution.of(pomdp, found, monitor)
    if found.error > (monitor.settings.tol or np.inf):
        monitor.best, monitor.present = found, lambda _: solution
        monitor.fail("it gives bounds only", "Use method='auto'.")
    return solution
