"""The entropy-regularised operator, whose maximum is a log-sum-exp and whose policy is a softmax."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bridge.core.arrays import ROUNDOFF, Floats, Indices, as_number
from bridge.core.errors import ModelError
from bridge.core.iteration import policy_iteration
from bridge.core.monitor import Monitor
from bridge.finite.bellman import Certified, DiscountedBellman
from bridge.finite.discounted import by_value_iteration
from bridge.finite.escalation import Escalation
from bridge.finite.evaluation import FORCING, corrected
from bridge.finite.mdp import MDP
from bridge.finite.pairwise import PairwiseSweeper
from bridge.finite.policies import follow
from bridge.finite.refinement import solve_to_tolerance
from bridge.finite.results import Solution
from bridge.finite.selection import Selection
from bridge.finite.solvers import start_value, value_of
from bridge.finite.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class SoftSolution(Solution):
    """The regularised value, and the softmax ``policy`` as (S, A) probabilities. Both bounds include the entropy."""

    def _choices(self, t: int) -> Indices:
        return self.policy.argmax(axis=1)


def solve_soft(newton: bool, mdp: MDP, monitor: Monitor, temperature: float, warm_start: Any = None) -> SoftSolution:
    if not 0 < (temperature := as_number(temperature, "temperature")) < math.inf:
        raise ModelError(f"temperature must be positive and finite, but is {temperature}. Leave it out for none.")
    table, most = mdp.table, int(np.diff(mdp.table.first_pair).max())

    def weights(value: Floats) -> Floats:
        return _soft_max(table, temperature, table.q_values(value, mdp.discount))[1]

    def present(backup: Certified) -> SoftSolution:
        common = mdp, value_of(mdp, backup), backup.error, monitor.method, monitor.history
        return SoftSolution(*common, mdp.spread(weights(backup.sweep.source), 0.0), backup.policy_loss)

    def combine(q: Floats) -> tuple[Floats, Indices]:
        return _soft_max(table, temperature, q)[0], table.first_pair[:-1]

    monitor.present = present
    rounded = replace(
        table, reward_error=table.reward_error + 16 * ROUNDOFF * temperature * (most - 1) * math.log(3 * most)
    )
    sweeper = PairwiseSweeper(rounded, mdp.discount, partial(table.q_values, discount=mdp.discount), combine)
    method = partial(_by_policy_iteration, weights) if newton else by_value_iteration
    return present(solve_to_tolerance(sweeper, method, start_value(mdp, warm_start), monitor))


def _soft_max(table: Table, temperature: float, q: Floats) -> tuple[Floats, Floats]:
    """Each state's log-sum-exp, and each pair's probability."""
    firsts, counts = table.first_pair[:-1], np.diff(table.first_pair)
    best = np.maximum.reduceat(q, firsts)
    with np.errstate(over="ignore", under="ignore"):
        odds = np.exp((q - best.repeat(counts)) / temperature)
    total = np.add.reduceat(odds, firsts)
    return best + temperature * np.log(total), odds / total.repeat(counts)


def _by_policy_iteration(
    weights: Callable[[Floats], Floats], operator: DiscountedBellman, value: Floats, monitor: Monitor
) -> Certified:
    sweeper, table = operator.sweeper, operator.sweeper.table
    solver, everyone = (
        Escalation(sweeper.selection, sweeper.discount, monitor),
        np.arange(table.n_states, dtype=np.uint32),
    )

    def evaluate(backup: Certified) -> Floats:
        parts = weights(backup.sweep.source), np.arange(table.n_pairs), table.first_pair.astype(np.int64)
        solver.selection = Selection(follow(table, sparse.csr_array(parts)).rows)

        def correct(residual: Floats, span: float) -> Floats:
            return solver.solve(
                everyone, residual, span, max(span * FORCING**monitor.iterations, backup.useful_span / 2)
            )

        return corrected(sweeper, backup.sweep, correct, polish=False)[0]

    return policy_iteration(operator, value, evaluate, monitor)
