"""Learning within budgets: Q-learning on the Lagrangian, with prices that follow the measured usage."""

import numpy as np

from bridge.constrained.problem import ConstrainedMDP
from bridge.core.errors import ModelError
from bridge.finite.queries import laid_out
from bridge.learning.kernels import CHANCE, COUNT, FOLLOWING, GOING, Q_LEARNING, Q
from bridge.learning.results import Learned, Progress
from bridge.learning.sources import Behaviour, TableSource, usual_length
from bridge.learning.tabular import new_memory

MOST_ROUNDS, LEAST_EPISODES, EPSILON = 400, 5, 0.3
WARM_UP = 0.2  # the share of the rounds that is left out of the average


def primal_dual(problem: ConstrainedMDP, steps: int, random: np.random.Generator) -> Learned:
    """The greedy policies never settle, so the answer is the policy of their average occupancy, from samples too."""
    mdp, table, sides = problem.mdp, problem.mdp.table, problem.sides
    longest, costs = usual_length(mdp), sides.matrix[1:, 1:] @ problem.costs
    rounds = min(MOST_ROUNDS, steps // (2 * LEAST_EPISODES * longest))
    if rounds < 2:
        raise ModelError(f"This model needs at least {4 * LEAST_EPISODES * longest:,} steps, but steps is {steps}.")
    source = TableSource(mdp, random, longest, abs(table.reward) + abs(costs).sum(axis=0))
    memory, prices, length, marks, policies = new_memory(mdp), np.zeros(len(costs)), steps // (2 * rounds), [], []
    units = (np.ptp(table.reward) or 1) / np.ptp(costs, axis=1).clip(1e-300)
    occupancy, mean_prices, squares = np.zeros(table.n_pairs), 0 * prices, np.full(len(costs), 1e-300)
    for done in range(1, rounds + 1):
        source.reward = table.reward - prices @ costs
        source.run(Behaviour(Q_LEARNING, memory, 1.0 if done < WARM_UP * rounds / 2 else EPSILON), length)
        memory[:, CHANCE], source.place[0] = np.bincount(table.best_of(memory[:, Q])[1], minlength=table.n_pairs), -1
        log = source.run(Behaviour(FOLLOWING, memory), length)[0]
        lasts = np.flatnonzero(log[:, 2] != GOING)
        ages = np.arange(lasts[-1] + 1) - np.append(0, lasts[:-1] + 1).repeat(np.diff(lasts, prepend=-1))
        visits = np.bincount(log[: len(ages), 0], mdp.discount**ages, table.n_pairs) / len(lasts)
        squares += (excess := costs @ visits - sides.limits) ** 2
        prices = np.maximum(prices + 0.3 * (units + prices) * excess / np.sqrt(squares), 0)
        weight = 1 / max(1, done - int(WARM_UP * rounds))
        occupancy, mean_prices = (
            occupancy + weight * (visits - occupancy),
            mean_prices + weight * (prices - mean_prices),
        )
        if done % max(1, rounds // 50) == 0 or done == rounds:
            chances = mdp.spread(occupancy + 1e-12 * memory[:, CHANCE], 0.0)
            marks.append(2 * length * done)
            policies.append(chances / chances.sum(axis=1, keepdims=True))
    q, value = laid_out(mdp, memory[:, Q], per_pair=False), mdp.signed(table.best_of(memory[:, Q])[0])
    counts = mdp.spread(memory[:, COUNT].astype(np.int64), 0)
    return Learned(
        policies[-1], q, value, "primal-dual", Progress(np.array(marks), policies), counts, sides.by_name(mean_prices)
    )
